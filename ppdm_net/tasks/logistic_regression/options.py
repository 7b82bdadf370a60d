"""The options of logistic regression."""

from typing import Annotated

from msgspec import Meta

from ppdm_net.config.schema import Options


class RegressionOptions(Options, frozen=True, kw_only=True):
    exact_keys = ("max_iterations",)

    l2: Annotated[float, Meta(ge=0, le=1e12)] = 0.0
    max_iterations: Annotated[int, Meta(ge=1, le=1000)] = 50
