import importlib
import os
import pkgutil

import pytest
from hypothesis import HealthCheck, settings

import ppdm_net

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The roles of a session are threads of one process here.
pytest.register_assert_rewrite("tests.support")

# Hypothesis draws constants from the loaded source files. Its examples must not depend on which tests ran earlier.
for module in pkgutil.walk_packages(ppdm_net.__path__, "ppdm_net."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)

# The seed is `--hypothesis-seed` in pyproject.toml. Pass another to explore other examples.
settings.register_profile("quick", database=None, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
