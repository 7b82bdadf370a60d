"""An associative classifier as a SQL expression."""

from sqlglot import exp

from ppdm_net.config.schema import Layout
from ppdm_net.data.normalization import BOOLEAN_WORDS
from ppdm_net.tasks import sql
from ppdm_net.tasks.apriori.model import AssociationRuleModel
from ppdm_net.tasks.sql import SqlBuilder


def build_prediction(model: AssociationRuleModel, builder: SqlBuilder) -> exp.Expr:
    def test_item(index: int) -> exp.Expr:
        condition = model.conditions[index]
        if model.layout is Layout.MATRIX:
            name = condition.column or ""
            is_false = builder.test_category(name, *(word for word, is_true in BOOLEAN_WORDS.items() if not is_true))
            return exp.not_(exp.or_(builder.test_missing_category(name), is_false))
        return builder.test_condition(condition)

    branches = [
        (sql.join_conditions(list(map(test_item, rule.conditions))), builder.get_class(rule.label))
        for rule in model.classifier
    ]
    return sql.select_case(branches, builder.get_class(model.default_label or 0))
