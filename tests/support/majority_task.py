import numpy as np
import polars as pl

from ppdm_net.queries.kinds import QueryKind
from ppdm_net.queries.types import ClassCountQuery, issue_query
from ppdm_net.tasks.base import Task
from ppdm_net.tasks.model import Model, Predictions
from ppdm_net.tasks.registry import register_task


class MajorityModel(Model, frozen=True, kw_only=True, tag="majority"):
    class_counts: list[int]

    def classify_rows(self, table):
        return Predictions(np.full(table.row_count, np.argmax(self.class_counts)))

    def to_dataframe(self):
        return pl.DataFrame({"class": self.classes, "count": self.class_counts})


@register_task
class MajorityTask(Task):
    name = "majority"
    title = "Majority class"
    query_kinds = QueryKind.CLASS_COUNTS

    @classmethod
    def get_model_type(cls):
        return MajorityModel

    def train_model(self, training_input):
        counts = yield from issue_query(ClassCountQuery())
        header = training_input.create_header(row_count=int(counts.sum()), fields=[])
        return MajorityModel(**header, class_counts=counts.tolist())
