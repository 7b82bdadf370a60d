"""The server's side of the primitives whose number and order only the parties know."""

from ppdm_net.mpc.blinded_solver import BlindedSystem, BlindedSystemServer, InverseRequest
from ppdm_net.mpc.context import ServerContext
from ppdm_net.mpc.dealer import MAX_SHAREHOLDERS, Dealer, DealerRequests
from ppdm_net.mpc.secure_aggregation import (
    ClippedCounts,
    MaskedBigInteger,
    MaskedVector,
    ThresholdResults,
    add_big_integers,
    add_masked_vectors,
)
from ppdm_net.mpc.set_union import TokenLists, merge_token_lists
from ppdm_net.mpc.shuffle import ShuffleRequest, serve_shuffle
from ppdm_net.mpc.table_lookup import LookupRound, serve_lookups
from ppdm_net.serialization import Message


class RelayComplete(Message, frozen=True):
    """Ends `relay_until` where the parties have nothing else to send."""


async def relay_until[M: Message](server: ServerContext, final_type: type[M]) -> M:
    """Serve rounds until the parties send `final_type`. Return the first party's message of that type."""
    return (await gather_after_relaying(server, final_type, len(server.parties)))[0]


async def gather_after_relaying[M: Message](server: ServerContext, final_type: type[M], sender_count: int) -> list[M]:
    """Serve rounds until the first `sender_count` parties send `final_type`, and return those messages."""
    dealer = Dealer(server)
    system_server = BlindedSystemServer(server)

    async def gather_uploads[U: Message](first_upload: U, party_count: int | None = None) -> list[U]:
        return [first_upload, *[await party.receive(type(first_upload)) for party in server.parties[1:party_count]]]

    while True:
        upload: Message = await server.parties[0].receive(
            DealerRequests,
            ShuffleRequest,
            MaskedVector,
            MaskedBigInteger,
            ClippedCounts,
            LookupRound,
            TokenLists,
            BlindedSystem,
            InverseRequest,
            final_type,
        )
        match upload:
            case DealerRequests():
                await dealer.serve_round(upload)
            case ShuffleRequest():
                await serve_shuffle(server, await gather_uploads(upload, MAX_SHAREHOLDERS))
            case LookupRound():
                await serve_lookups(server, await gather_uploads(upload))
            case BlindedSystem():
                await system_server.serve_system(await gather_uploads(upload))
            case InverseRequest():
                await gather_uploads(upload)
                await system_server.share_inverse()
            case ClippedCounts():
                await server.broadcast(ThresholdResults.from_uploads(await gather_uploads(upload)))
            case MaskedVector():
                await server.broadcast(MaskedVector(add_masked_vectors(await gather_uploads(upload))))
            case MaskedBigInteger():
                await server.broadcast(
                    MaskedBigInteger(add_big_integers([item.value for item in await gather_uploads(upload)]))
                )
            case TokenLists():
                await server.broadcast(merge_token_lists(await gather_uploads(upload)))
            case _:
                assert isinstance(upload, final_type)
                return await gather_uploads(upload, sender_count)
