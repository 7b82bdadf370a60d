"""The server reads a regression's first Newton system as if it were not blinded."""

import numpy as np

from ppdm_net.config.schema import DEFAULT_MIN_COUNT, SERVER
from ppdm_net.experiments.audit.record_reconstruction import Disclosure
from ppdm_net.experiments.audit.recorded_run import RecordedRun
from ppdm_net.mpc.blinded_solver import ObservedMatrix

_TOLERANCE = 1e-5


def attack_first_hessian(run: RecordedRun) -> Disclosure:
    """That Hessian is w * X^T X / n, for terms with a mean square of 1. So it gives every two-way count.

    A category of one row gives that record, since its line of the matrix has the row's other values.
    """
    observed = next(run.read_messages(SERVER, SERVER, ObservedMatrix), None)
    if observed is None:
        return Disclosure()
    hessian = observed.matrix / observed.matrix[0, 0]
    counts = ((run.report.row_count or 0) * hessian * np.outer(hessian[0], hessian[0]))[1:, 1:]
    is_small = np.any([np.abs(counts - count) < _TOLERANCE for count in range(1, DEFAULT_MIN_COUNT)], axis=0)
    return Disclosure(int((np.abs(counts.diagonal() - 1) < _TOLERANCE).sum()), int(np.triu(is_small).sum()))
