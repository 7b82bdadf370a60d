import pytest

from ppdm_net import InputError
from ppdm_net.net.link_profile import LinkProfile, parse_link


@pytest.mark.parametrize(
    ("text", "expected"), [("1.5Gbit, 2ms", (1.5e9, 0.002)), ("lan", (100e6, 0.00025)), ("64kbit", (64e3, 0))]
)
def test_a_link_is_parsed_with_its_units(text, expected):
    assert parse_link(text) == LinkProfile(*expected)


def test_an_invalid_link_gets_an_example():
    with pytest.raises(InputError, match="100mbit,2ms"):
        parse_link("fast")
