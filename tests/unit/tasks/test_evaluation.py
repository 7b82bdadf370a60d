import msgspec
import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from ppdm_net.config.schema import EvaluationConfig
from ppdm_net.tasks.evaluation import summarize_matrices
from ppdm_net.tasks.scored_rows import ScoredRows
from tests.support import memory
from tests.support.environment import TASK_NAMES
from tests.support.sessions import write_session


def test_class_scores_equal_those_of_scikit_learn():
    labels, predictions = np.random.default_rng(4).integers(0, 3, (2, 200))
    matrix = ScoredRows(labels, predictions, None).compute_confusion_matrix(3)
    summary = summarize_matrices(EvaluationConfig(holdout=0.5), matrix[None], list("abc"))
    scores = np.transpose([msgspec.structs.astuple(scores) for scores in summary.classes.values()])
    assert np.allclose(scores, precision_recall_fscore_support(labels, predictions, average=None))
    assert summary.confusion == confusion_matrix(labels, predictions).tolist()
    assert summary.accuracy == (labels == predictions).mean()


@pytest.mark.parametrize("task", TASK_NAMES)
def test_an_unseen_category_counts_as_missing(task):
    table = {"colour": ["red"] * 6 + ["blue"] * 3, "class": ["hot"] * 6 + ["cold"] * 3}
    run = memory.run_session(
        write_session({"a": table, "b": table}, {"a": "colour,note\ngreen,1\n,2\nblue,3\n"}, task=task)
    )
    unseen, missing, blue = run.predictions().rows()
    assert unseen == missing
    assert (unseen[0], blue[0]) == ("hot", "cold")
