"""The privacy budget. Costs in zCDP add up, also if each depends on earlier results (Whitehouse et al., 2023)."""

from collections import defaultdict

_ROUNDING_TOLERANCE = 1e-12


class Accountant:
    def __init__(self, rho: float, delta: float = 0.0) -> None:
        """`delta` is for thresholds."""
        self.total_rho = self.remaining_rho = rho
        self.remaining_delta = delta
        self.costs: defaultdict[str, float] = defaultdict(float)  # By purpose.

    def charge_cost(self, purpose: str, rho: float, delta: float = 0.0) -> None:
        if not (
            0 <= rho <= self.remaining_rho + _ROUNDING_TOLERANCE * self.total_rho and delta <= self.remaining_delta
        ):
            raise RuntimeError(
                f"{purpose} costs {rho=} and {delta=}, but {self.remaining_rho} and {self.remaining_delta} remain"
            )
        self.remaining_rho -= rho
        self.remaining_delta -= delta
        self.costs[purpose] += rho

    def allocate_budget(self, purpose: str, rho: float, delta: float = 0.0) -> Accountant:
        self.charge_cost(purpose, rho, delta)
        return Accountant(rho, delta)

    def duplicate_budget(self) -> Accountant:
        """Return an equal budget, for queries on other cells than this one's (parallel composition)."""
        return Accountant(self.total_rho)
