"""The limits on a cohort. Subtracting a study with a condition from one without it describes the excluded rows."""

import numpy as np

from ppdm_net.arrays import BoolArray
from ppdm_net.data.table import Table
from ppdm_net.errors import DataError, InputError
from ppdm_net.privacy.contribution import (
    JointDecision,
    find_contributions,
    find_flags_at_any_party,
    find_jointly_large,
)


def _create_error(is_contributed: BoolArray, min_count: int) -> InputError:
    """Only the party with the few rows can tell which condition it is."""
    reason = (
        f"of `where` excludes too few rows for `privacy.min_count` ({min_count}), so a study without it would show "
        "them. Remove it, or make it exclude more. A range is two conditions."
    )
    if is_contributed.all():
        return InputError(f"A condition {reason}")
    return DataError(f"Condition {is_contributed.argmin() + 1} {reason}", f"A condition {reason}")


def check_horizontal_cohort(table: Table, min_count: int) -> JointDecision[None]:
    """The parties learn only whether all conditions pass, so that one session cannot test many guesses."""
    if min_count > 1 and table.cohort_exclusion_counts:
        counts = np.array(table.cohort_exclusion_counts)
        is_contributed = find_contributions(counts, (yield from find_jointly_large(counts, min_count)), min_count)
        if (yield from find_flags_at_any_party(~is_contributed.all(keepdims=True))).item():
            raise _create_error(is_contributed, min_count)


def check_vertical_cohort(table: Table, min_count: int) -> None:
    is_contributed = find_contributions(np.array(table.cohort_exclusion_counts), False, min_count)
    if not is_contributed.all():
        raise _create_error(is_contributed, min_count)
