"""A tree as a SQL expression: the sum over leaves of a row's weight there, since a missing value takes every branch."""

import numpy as np
from sqlglot import exp

from ppdm_net.arrays import FloatArray
from ppdm_net.queries.types import TOLERANCE
from ppdm_net.tasks import sql
from ppdm_net.tasks.c45.model import DecisionTreeModel
from ppdm_net.tasks.sql import SqlBuilder

_TIE_BREAK_STEP = 1e-9


class _TreeTranslator:
    def __init__(self, model: DecisionTreeModel, builder: SqlBuilder) -> None:
        self._model = model
        self._builder = builder
        self._children = model.get_children()
        self._subtree_sizes = [1] * len(model.nodes)
        for index in range(len(model.nodes) - 1, 0, -1):
            self._subtree_sizes[model.nodes[index].parent_index] += self._subtree_sizes[index]

    def _build_branch_weight(self, node_index: int) -> exp.Expr:
        model, builder = self._model, self._builder
        node, condition = model.nodes[node_index], model.get_condition(node_index)
        siblings = [model.get_condition(index) for index in self._children[node.parent_index] if index != node_index]
        name = condition.column or ""
        missing_weight = node.weight / model.nodes[node.parent_index].weight
        if any(sibling.takes_missing for sibling in (condition, *siblings)):
            missing_weight = float(condition.takes_missing)
        if condition.value is None and not condition.or_other:
            return sql.select_case(
                [(builder.test_condition(condition), 1.0), (sql.test_null(builder.get_number(name)), missing_weight)],
                0.0,
            )
        if any(sibling.excluded_value is not None for sibling in (condition, *siblings)):
            is_value = builder.test_category(name, condition.value or condition.excluded_value or "")
            return sql.select_case([(is_value, 1 - missing_weight)], missing_weight)
        is_sibling = builder.test_category(name, *(sibling.value or "" for sibling in siblings))
        branches: list[tuple[exp.Expr, sql.Term]] = [(builder.test_condition(condition), 1.0), (is_sibling, 0.0)]
        unseen_weight = missing_weight
        if any(sibling.or_other for sibling in (condition, *siblings)):
            unseen_weight = float(condition.or_other)
        if unseen_weight != missing_weight:
            branches.append((builder.test_missing_category(name), missing_weight))
        return sql.select_case(branches, unseen_weight)

    def build_score(self, class_weights: FloatArray, node_index: int = 0) -> sql.Term:
        """The largest subtree comes first, which keeps the stack of SQLite's parser small."""
        child_indices = sorted(self._children[node_index], key=self._subtree_sizes.__getitem__, reverse=True)
        if not child_indices:
            return float(class_weights @ self._model.get_class_distribution(node_index))
        terms = [
            exp.Mul(this=sql.to_expression(score), expression=self._build_branch_weight(index))
            for index in child_indices
            if isinstance(score := self.build_score(class_weights, index), exp.Expr) or score
        ]
        return exp.Paren(this=sql.add_terms(*terms).unnest()) if terms else 0.0


def build_prediction(model: DecisionTreeModel, builder: SqlBuilder) -> exp.Expr:
    translator = _TreeTranslator(model, builder)
    if len(model.classes) == 2:
        return builder.select_by_margin(sql.to_expression(translator.build_score(np.array([-1.0, 1.0]))), TOLERANCE)
    scores = [sql.to_expression(translator.build_score(weights)) for weights in np.eye(len(model.classes))]
    return builder.select_by_scores(scores, _TIE_BREAK_STEP)
