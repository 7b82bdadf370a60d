"""The columns that a site's policy offers. A reader never sees the others."""

import msgspec

lazy from ppdm_net.data.normalization import normalize_header


class ColumnFilter(msgspec.Struct, frozen=True):
    """The sets contain normalized headers."""

    allowed_keys: frozenset[str] | None = None  # None for all.
    hidden_keys: frozenset[str] = frozenset()

    def allows_column(self, name: str) -> bool:
        key = normalize_header(name)
        return key not in self.hidden_keys and (self.allowed_keys is None or key in self.allowed_keys)
