"""The options of Naive Bayes."""

from typing import Annotated

from msgspec import Meta

from ppdm_net.config.schema import Options


class NaiveBayesOptions(Options, frozen=True, kw_only=True):
    smoothing: Annotated[float, Meta(ge=0, le=1e9)] = 1.0
