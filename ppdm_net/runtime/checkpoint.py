"""The end of the alignment. Each site knows all its problems, and the others learn only whether it has any."""

from collections.abc import Iterable, Sequence

from ppdm_net.config.problems import Problem, ProblemError, format_problems, get_problems, has_errors
from ppdm_net.config.schema import Session
from ppdm_net.errors import DataError, InputError, PpdmError, create_error
from ppdm_net.mpc.context import Barrier, PartyContext, ServerContext
from ppdm_net.serialization import Message


class SiteStatus(Message, frozen=True):
    has_errors: bool


async def pass_checkpoint(party: PartyContext, problems: Iterable[Problem]) -> None:
    """If any site has errors, the server aborts the session instead of answering."""
    await party.server.send(SiteStatus(has_errors(problems)))
    await party.server.receive(Barrier)


async def serve_checkpoint(server: ServerContext) -> None:
    statuses = await server.gather(SiteStatus)
    names = [party.peer_name for party, status in zip(server.parties, statuses, strict=True) if status.has_errors]
    if names:
        message = f"{', '.join(names)} stopped the session. Each has a list of the problems in its own files."
        raise create_error(InputError.exit_status, message, is_relayed=True)
    await server.broadcast(Barrier())


def add_site_problems(error: PpdmError, problems: Sequence[Problem], session: Session, party_name: str) -> PpdmError:
    """Return the error for a party's own operator, if the session ends before the checkpoint."""
    had_errors = has_errors(problems)
    if isinstance(error, DataError):
        problems = [*problems, *(problem for problem in get_problems(error) if problem not in problems)]
    elif problems and not error.is_relayed and (has_errors(problems) or isinstance(error, InputError)):
        problems = [*problems, Problem(str(error))]
    elif not error.is_relayed or not problems:
        return error
    message = format_problems({party_name: problems}, session)
    result = ProblemError(problems, f"{error}\n{message}" if error.is_relayed else message)
    result.is_relayed = not has_errors(problems)
    result.exit_status = error.exit_status if result.is_relayed else InputError.exit_status
    if result.is_relayed or isinstance(error, DataError) or not had_errors:
        result.redacted_message = error.redacted_message if isinstance(error, DataError) else str(error)
    return result
