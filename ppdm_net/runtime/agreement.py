"""The comparison of the roles' session parameters, inside the encrypted channel.

The handshake compares only what the broker sees anyway. A digest of the other keys there would let a listener test
guesses at them.
"""

from collections.abc import Mapping

from ppdm_net.config.schema import SERVER
from ppdm_net.errors import InputError
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.net.fingerprint import compute_fingerprint, find_differing_names
from ppdm_net.net.handshake.base import format_mismatch
from ppdm_net.serialization import Message

_FINGERPRINT_KEY = b"agreement"  # The channel authenticates the message, so this key need not be secret.


class ParameterDigests(Message, frozen=True):
    fingerprint: bytes


async def confirm_parameters(party: PartyContext, parameters: Mapping[str, object]) -> None:
    """Raise unless the server has the same parameters. The party sends nothing before that."""
    message = await party.server.receive(ParameterDigests)
    fingerprint = compute_fingerprint(_FINGERPRINT_KEY, parameters)
    if fingerprint != message.fingerprint:
        differing_names = find_differing_names(parameters, fingerprint, message.fingerprint)
        if differing_names == ["--dry-run"]:
            raise InputError(
                f"Only one of the server and {party.name} has --dry-run. Give it to every role, or to none."
            )
        # The task and the protocol determine the names of the options, so those may not correspond.
        leading_names = [name for name in differing_names if name in ("task", "partition", "protocol")]
        raise InputError(format_mismatch(SERVER, party.name, leading_names or differing_names))


async def announce_parameters(server: ServerContext, parameters: Mapping[str, object]) -> None:
    await server.broadcast(ParameterDigests(compute_fingerprint(_FINGERPRINT_KEY, parameters)))
