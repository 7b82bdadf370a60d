"""The options of Apriori."""

from typing import Annotated

from msgspec import Meta

from ppdm_net.config.schema import PositiveInt
from ppdm_net.tasks.mining_options import MiningOptions


class AprioriOptions(MiningOptions, frozen=True, kw_only=True):
    support: Annotated[float, Meta(gt=0, le=1)] = 0.2
    confidence: Annotated[float, Meta(ge=0, le=1)] = 0.8
    max_length: PositiveInt | None = None
    max_itemsets: PositiveInt = 1_000_000
