import itertools
import subprocess
import sys

import pytest
from amqtt.broker import Broker

from ppdm_net import InputError
from ppdm_net.launch.child_process import start_fork_server
from ppdm_net.launch.embedded_broker import _PrefixMatchingBroker


def test_a_deferred_package_loads_on_first_use():
    code = """
import sys
from ppdm_net.launch.forking import preload_runtime
preload_runtime()
assert sys.get_lazy_imports() == "normal" and sys.get_lazy_imports_filter() is None
assert "polars.sql" not in sys.modules
import polars as pl
assert pl.SQLContext(rows=pl.DataFrame({"x": [1, 2]})).execute("SELECT SUM(x) FROM rows", eager=True).item() == 3
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_unused_fork_server_is_stopped():
    with pytest.raises(InputError), start_fork_server("local", None, is_pooled=False) as fork_server:
        raise InputError("The session is invalid.")
    assert fork_server.process.returncode is not None


def test_prefix_matching_selects_the_same_topics_as_amqtt():
    broker = object.__new__(_PrefixMatchingBroker)
    topics = ["a", "a/", "a/b", "ab/c", "a/b/c", "/a"]
    topic_filters = [*topics, "#", "+", "a/#", "a/+", "+/b", "a/+/c", "/#", "a/b/#"]
    for topic, topic_filter in itertools.product(topics, topic_filters):
        assert broker._matches(topic, topic_filter) == Broker._matches(broker, topic, topic_filter)
