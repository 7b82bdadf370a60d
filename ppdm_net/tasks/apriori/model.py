"""The model of frequent itemsets, their association rules, and the classifier."""

from typing import Self, override

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray
lazy from sqlglot import exp

from ppdm_net.arrays import BoolArray, CountArray, FloatArray, IntArray
from ppdm_net.data.table import Table
from ppdm_net.errors import InputError
from ppdm_net.files import RULES_FILE
from ppdm_net.tasks.apriori import formatting
from ppdm_net.tasks.apriori.lattice import ItemsetLattice, ItemsetLevel
from ppdm_net.tasks.conditions import Condition, ConditionModel, EncodedModel
from ppdm_net.tasks.model import Field, ListingView, ModelListing, Predictions, StoredStruct, TrainingInput
from ppdm_net.tasks.rule_formatting import DEFAULT_RULE_LIMIT
lazy from ppdm_net.tasks.apriori import sql
lazy from ppdm_net.tasks.sql import SqlBuilder

_BATCH_SIZE = 1 << 16


class ClassRule(StoredStruct, frozen=True):
    conditions: list[int]
    label: int
    count: int  # Rows that match the conditions and have the class.
    antecedent_count: int = msgspec.field(name="covered")

    def get_precedence(self, column_indices: list[int]) -> tuple[float, int, int, list[int], list[int], int]:
        """Return a sort key of confidence, support, length and then the conditions' columns.

        Rules that still tie test the same columns, so no row matches two of them, and the random order of their
        codes cannot change a prediction.
        """
        confidence = self.count / self.antecedent_count
        return -confidence, -self.count, len(column_indices), column_indices, self.conditions, self.label


def _compute_rule_scores(classifier: list[ClassRule], class_counts: list[int]) -> FloatArray:
    """A rule's class gets its confidence, and the others share the rest. The default has the classes' frequencies."""
    confidences = np.array([rule.count / rule.antecedent_count for rule in classifier])
    is_label = np.equal.outer(np.arange(len(class_counts)), [rule.label for rule in classifier])
    scores = np.where(is_label, confidences, (1 - confidences) / max(1, len(class_counts) - 1))
    return np.column_stack([scores, np.array(class_counts) / max(1, sum(class_counts))])


class AssociationRuleModel(ConditionModel, frozen=True, kw_only=True, tag="apriori"):
    """An item is an index into `conditions`. The first matching class rule predicts, or else `default_label`."""

    are_conjunctions_disjoint = False
    itemsets: list[ItemsetLevel]
    confidence: float
    classifier: list[ClassRule]
    class_counts: list[int]
    default_label: int | None = msgspec.field(name="default")

    def build_lattice(self) -> ItemsetLattice:
        return ItemsetLattice.from_levels(self.row_count, len(self.conditions), self.itemsets)

    @override
    def get_input_fields(self) -> list[Field]:
        used_columns = {self.conditions[item].column for rule in self.classifier for item in rule.conditions}
        return [field for field in self.fields if field.name in used_columns]

    @override
    def renumber_conditions(self, conditions: list[Condition], new_indices: IntArray) -> Self:
        levels = []
        for level in self.itemsets:
            items = np.sort(new_indices.astype(level.items.dtype)[level.items], axis=1)
            order = np.lexsort(items.T[::-1])
            levels.append(ItemsetLevel(items[order], level.counts[order]))
        column_indices: dict[str | None, int] = {field.name: index for index, field in enumerate(self.fields)}
        rules = [
            msgspec.structs.replace(rule, conditions=sorted(new_indices[rule.conditions].tolist()))
            for rule in self.classifier
        ]
        rules.sort(
            key=lambda rule: rule.get_precedence([column_indices[conditions[item].column] for item in rule.conditions])
        )
        return msgspec.structs.replace(self, conditions=conditions, itemsets=levels, classifier=rules)

    @override
    def count_conjunctions(self) -> int:
        return len(self.classifier) + 1

    @override
    def compute_match_bitmaps(self, table: Table) -> NDArray[np.uint8]:
        item_masks: dict[int, NDArray[np.uint8]] = {}
        matches = np.full((self.count_conjunctions(), (table.row_count + 7) // 8), 255, np.uint8)
        for rule, rule_matches in zip(self.classifier, matches, strict=False):
            for item in rule.conditions:
                condition = self.conditions[item]
                if condition.column is not None:
                    if item not in item_masks:
                        item_masks[item] = np.packbits(condition.evaluate_rows(table.get_column(condition.column)))
                    rule_matches &= item_masks[item]
        return matches

    @override
    def get_outcomes(self) -> Predictions:
        return Predictions(np.array([*(rule.label for rule in self.classifier), self.default_label]))

    @override
    def get_scores(self) -> FloatArray:
        return _compute_rule_scores(self.classifier, self.class_counts)

    def _find_first_matches(self, table: Table) -> IntArray:
        rule_indices = np.zeros(table.row_count, np.int32)
        for start in range(0, table.row_count, _BATCH_SIZE):
            batch_indices = rule_indices[start : start + _BATCH_SIZE]
            bitmaps = self.compute_match_bitmaps(table.select_rows(start + np.arange(len(batch_indices))))
            for index in reversed(range(len(bitmaps))):
                is_match = np.unpackbits(bitmaps[index], count=len(batch_indices)).view(np.bool)
                np.copyto(batch_indices, index, where=is_match)
        return rule_indices

    @override
    def classify_rows(self, table: Table) -> Predictions:
        return Predictions(self.get_outcomes().labels[self._find_first_matches(table)])

    @override
    def score_rows(self, table: Table) -> Predictions:
        rule_indices = self._find_first_matches(table)
        return Predictions(self.get_outcomes().labels[rule_indices], self.get_scores()[:, rule_indices])

    @override
    def is_consistent(self) -> bool:
        items = range(len(self.conditions))
        has_valid_levels = all(
            level.items.shape == (len(level.counts), length) and level.items.max() in items
            for length, level in enumerate(self.itemsets, 1)
        )
        has_valid_rules = all(
            0 <= rule.label < len(self.classes) and all(item in items for item in rule.conditions)
            for rule in self.classifier
        )
        return super().is_consistent() and has_valid_levels and has_valid_rules

    @override
    def summarize_size(self) -> dict[str, int]:
        rule_masks = self.build_lattice().find_confident_rules(self.confidence)
        sizes = {
            "itemsets": sum(len(level.counts) for level in self.itemsets),
            "rules": sum(int(is_confident.sum()) for _, is_confident in rule_masks),
        }
        return sizes | {"class_rules": len(self.classifier)} if self.classes else sizes

    @override
    def build_sql(self, builder: SqlBuilder) -> exp.Expr:
        return sql.build_prediction(self, builder)

    @override
    def to_dataframe(self) -> pl.DataFrame:
        return formatting.list_association_rules(self)

    @override
    def create_listing(self, view: ListingView | None) -> ModelListing:
        if view is ListingView.ITEMSETS:
            return ModelListing(formatting.list_itemsets(self), text_column_count=1, default_limit=DEFAULT_RULE_LIMIT)
        if view is not ListingView.CLASSIFIER:
            return ModelListing(self.to_dataframe(), default_limit=DEFAULT_RULE_LIMIT)
        if not self.classes:
            raise InputError("--classifier needs an Apriori model with a target.")
        if self.hides_labels:
            raise InputError("--classifier needs the shard of a party that holds the target.")
        return ModelListing(
            formatting.list_class_rules(self),
            default_limit=DEFAULT_RULE_LIMIT,
            default_consequent=formatting.format_consequent(self, self.default_label or 0),
        )

    @override
    def format_result_files(self) -> dict[str, str]:
        return {RULES_FILE: formatting.format_rules_file(self)}

    @override
    def get_counts(self) -> CountArray:
        return np.concatenate([np.zeros(0), *(level.counts for level in self.itemsets)])

    @override
    def compute_contribution(self, table: Table) -> CountArray:
        """Return the counts of the single items."""
        columns = {column.name: column for column in table.all_columns}
        item_column = table.all_columns[0]
        return np.array(
            [
                condition.evaluate_rows(columns.get(condition.column or "", item_column)).sum()
                for condition in self.conditions
            ]
        )

    @override
    def extract_revealed_fields(self) -> Self:
        return msgspec.structs.replace(self, itemsets=[], classifier=[])


class EncodedRules(EncodedModel, frozen=True):
    itemsets: list[ItemsetLevel]
    confidence: float
    classifier: list[ClassRule]
    class_counts: list[int]
    default_label: int | None

    @override
    def get_labels(self) -> list[int]:
        return [*(rule.label for rule in self.classifier), self.default_label or 0]

    @override
    def get_scores(self) -> FloatArray:
        return _compute_rule_scores(self.classifier, self.class_counts)

    @override
    def hide_labels(self, is_local: BoolArray, is_target: BoolArray, *, keeps_counts: bool) -> Self:
        """A rule keeps only the party's own items, so that the party cannot tell whether they alone decide."""
        levels = []
        for level in self.itemsets if keeps_counts else ():
            lacks_target = ~is_target[level.items[:, -1]]
            if lacks_target.any():
                levels.append(ItemsetLevel(level.items[lacks_target], level.counts[lacks_target]))
        rules = [ClassRule([item for item in rule.conditions if is_local[item]], 0, 0, 0) for rule in self.classifier]
        return msgspec.structs.replace(
            self,
            conditions=self.conditions[~is_target],
            itemsets=levels,
            classifier=rules,
            class_counts=[],
            default_label=None,
        )

    @override
    def decode(self, training_input: TrainingInput) -> AssociationRuleModel:
        header, conditions = self.decode_conditions(training_input, exact_codes_are_points=True)
        return AssociationRuleModel(
            **header,
            conditions=conditions,
            itemsets=self.itemsets,
            confidence=self.confidence,
            classifier=self.classifier,
            class_counts=self.class_counts,
            default_label=self.default_label,
        )
