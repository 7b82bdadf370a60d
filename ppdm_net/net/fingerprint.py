"""The fingerprint by which two roles compare their parameters, and name those that differ."""

from collections.abc import Mapping

import msgspec

from ppdm_net.crypto.key_exchange import compute_mac

_DIGEST_SIZE = 16
_TAG_SIZE = 2


def compute_fingerprint(key: bytes, parameters: Mapping[str, object]) -> bytes:
    """Return a MAC of all parameters, which decides equality, and then a short tag for each."""
    items = [msgspec.json.encode(item) for item in parameters.items()]
    tags = [compute_mac(key, item, _TAG_SIZE) for item in items]
    return compute_mac(key, b"".join(items), _DIGEST_SIZE) + b"".join(tags)


def find_differing_names(parameters: Mapping[str, object], local: bytes, remote: bytes) -> list[str]:
    """Return the parameters whose tags differ in two fingerprints. Each is missed with probability 2**-16."""
    names = []
    for index, name in enumerate(parameters):
        start = _DIGEST_SIZE + index * _TAG_SIZE
        if local[start : start + _TAG_SIZE] != remote[start : start + _TAG_SIZE]:
            names.append(name)
    return names
