"""The rate and delay of an emulated link."""

import re
from collections.abc import Collection, Iterable

import msgspec

from ppdm_net.errors import InputError, format_suggestion

_PRESETS = frozendict(lan="100mbit,0.25ms", wan="50mbit,20ms", mobile="5mbit,50ms")
_RATE_MULTIPLIERS = frozendict(k=1e3, m=1e6, g=1e9)
_LINK_PATTERN = re.compile(r"(?P<rate>\d+(?:\.\d+)?) ?(?P<unit>[kmg])bit(?:, ?(?P<delay>\d+(?:\.\d+)?) ?ms)?")


class LinkProfile(msgspec.Struct, frozen=True):
    """The link between a role and the broker, in each direction."""

    bits_per_second: float
    delay: float  # Seconds, one way.


def parse_link(text: str) -> LinkProfile:
    text = text.strip().lower()
    match = _LINK_PATTERN.fullmatch(_PRESETS.get(text, text))
    if not match or not float(match["rate"]):
        raise InputError(
            f'"{text}" is not a link. Write RATE,DELAY as in 100mbit,2ms, or one of: {", ".join(_PRESETS)}.'
        )
    return LinkProfile(float(match["rate"]) * _RATE_MULTIPLIERS[match["unit"]], float(match["delay"] or 0) / 1000)


def parse_role_links(roles: Collection[str], arguments: Iterable[str]) -> dict[str, LinkProfile]:
    """Each argument is LINK for every role, or ROLE=LINK, which takes precedence."""
    default_links: dict[str, LinkProfile] = {}
    role_links = {}
    for argument in arguments:
        role, _, text = argument.rpartition("=")
        if not role:
            default_links = dict.fromkeys(roles, parse_link(text))
        elif role in roles:
            role_links[role] = parse_link(text)
        else:
            raise InputError(
                f'--link names "{role}", which is not a role of this session.{format_suggestion(role, roles)}'
            )
    return default_links | role_links
