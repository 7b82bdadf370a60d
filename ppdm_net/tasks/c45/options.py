"""The options of C4.5."""

from typing import Annotated, Literal

from msgspec import Meta

from ppdm_net.config.schema import PositiveInt
from ppdm_net.tasks.mining_options import MiningOptions


class C45Options(MiningOptions, frozen=True, kw_only=True):
    exact_keys = (*MiningOptions.exact_keys, "criterion", "raise_subtrees", "prune_confidence")

    min_leaf: PositiveInt | None = None
    criterion: Literal["gain-ratio", "gain"] = "gain-ratio"
    max_depth: PositiveInt | None = None
    prune: bool = True
    raise_subtrees: bool = True
    prune_confidence: Annotated[float, Meta(gt=0, le=0.5)] = 0.25
