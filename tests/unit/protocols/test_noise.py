import numpy as np

from ppdm_net.data.column import CategoricalColumn, NumericColumn
from ppdm_net.data.table import Table
from ppdm_net.protocols.perturbed.noise import add_output_noise, debias_estimate, perturb_column
from ppdm_net.queries.kernels.moments import compute_class_moments

TRIAL_COUNT = 1500


def compute_moments(column):
    target = CategoricalColumn("class", np.zeros(200, np.uint8), ["k"])
    return compute_class_moments(Table("table", 200, [column], target)).columns[0]


def estimate_moments(column):
    perturbed = perturb_column(column, 0.5)
    return perturbed.restore_estimate(debias_estimate(compute_moments(perturbed.column), 0.5))


def assert_noisy_and_unbiased(estimates, expected):
    deviation = np.std(estimates, axis=0)
    assert (deviation > 1).all()
    assert (np.abs(np.mean(estimates, axis=0) - expected) < 6 * deviation / np.sqrt(TRIAL_COUNT)).all()


def test_the_variance_estimate_is_unbiased():
    column = NumericColumn("x", np.random.default_rng(6).normal(50, 7, 200))
    assert_noisy_and_unbiased([estimate_moments(column).variances[0] for _ in range(TRIAL_COUNT)], column.values.var())


def test_the_count_estimate_is_unbiased():
    column = CategoricalColumn("x", np.repeat([0, 1, 2], [120, 50, 30]), list("abc"))
    assert_noisy_and_unbiased([estimate_moments(column).counts[0] for _ in range(TRIAL_COUNT)], [120, 50, 30])


def test_output_noise_exceeds_the_contribution_of_one_row():
    moments = compute_moments(NumericColumn("x", np.linspace(-1, 2, 200)))
    assert np.std([add_output_noise(moments, 0.25, 200, 3).means[0] * 200 for _ in range(400)]) > 1.5
