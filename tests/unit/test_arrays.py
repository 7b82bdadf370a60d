"""Array operations that have a faster path for large inputs."""

import numpy as np
import pytest

from ppdm_net.arrays import count_codes


@pytest.mark.parametrize("code_count", [1, 32, 33, 256])
@pytest.mark.parametrize("step", [1, 2])
def test_counts_equal_those_of_bincount(code_count, step):
    codes = np.random.default_rng(1).integers(0, code_count, 200_001, np.uint8)[::step]
    assert count_codes(codes, code_count).tolist() == np.bincount(codes, minlength=code_count).tolist()
