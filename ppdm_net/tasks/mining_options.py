"""The options that C4.5 and Apriori share."""

from typing import Annotated, ClassVar

from msgspec import Meta

from ppdm_net.config.schema import Options, PositiveInt, Session
from ppdm_net.config.validation import require_target
from ppdm_net.errors import InputError


class MiningOptions(Options, frozen=True, kw_only=True):
    privacy_keys = ("keep_attributes",)
    exact_keys: ClassVar[tuple[str, ...]] = ("keep_attributes",)

    bins: Annotated[int, Meta(ge=0, le=1024)] | None = None  # None selects the task's default.
    keep_attributes: PositiveInt | None = None

    def validate_session(self, session: Session) -> None:
        if self.bins == 1:
            raise InputError("`options.bins` must be at least 2, or 0 to keep every value.")
        if self.keep_attributes:
            require_target(session, "`options.keep_attributes`")
