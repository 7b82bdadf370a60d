"""The statement of a differential privacy guarantee, as models and reports carry it."""

import msgspec

PRIVACY_UNIT = "one row or transaction, added or removed"


def format_guarantee(epsilon: float, delta: float) -> str:
    return f"Differential privacy with ε = {epsilon:g} and δ = {delta:g}, for {PRIVACY_UNIT}."


class PrivacyGuarantee(msgspec.Struct, frozen=True):
    epsilon: float
    delta: float
    unit: str
    rho: float  # The budget in zCDP.
    budget: dict[str, float]  # The share of `rho`, by purpose.

    def format_lines(self) -> list[str]:
        shares = ", ".join(f"{purpose} {share:.0%}" for purpose, share in self.budget.items())
        return [format_guarantee(self.epsilon, self.delta), f"Budget: {shares}."]
