import pytest

from ppdm_net.mpc import psi


@pytest.fixture
def pseudonym_orders(monkeypatch):
    """The row order of each list of pseudonyms that a party computes."""
    orders = []
    compute_pseudonyms = psi.compute_sorted_pseudonyms

    def record_order(key, ids):
        pseudonyms, order = compute_pseudonyms(key, ids)
        orders.append(order)
        return pseudonyms, order

    monkeypatch.setattr(psi, "compute_sorted_pseudonyms", record_order)
    return orders
