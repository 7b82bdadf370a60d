"""One federation for each module, with a new dataset for each test."""

import itertools

import pytest

from tests.integration.nodes.sites import SITES, offer_tables
from tests.support.federation import STUDY, start_federation

DATASET_NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def shared_federation(tmp_path_factory):
    with start_federation(tmp_path_factory.mktemp("federation"), SITES) as federation:
        yield federation


@pytest.fixture
def federation(shared_federation, monkeypatch):
    monkeypatch.setitem(STUDY, "dataset", f"d{next(DATASET_NUMBERS)}")
    offer_tables(shared_federation)
    return shared_federation
