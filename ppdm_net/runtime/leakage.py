"""What leaves a site and who learns what, as `ppdm check` and a report state it. docs/privacy.md has more."""

from ppdm_net.config.guarantee import format_guarantee
from ppdm_net.config.schema import Partition, Session
from ppdm_net.runtime.consent import get_unsafe_settings
from ppdm_net.runtime.plan import SessionPlan

_ALIGNMENT_LEAKAGE = frozendict(
    {
        Partition.HORIZONTAL: "Your column names and categories leave only encrypted, under a key that the server "
        "does not have. It sees each column's type, and keyed hashes of your categories with counts clipped at "
        "`privacy.min_count`. A rare category's name stays here.",
        Partition.VERTICAL: "Your IDs leave only as keyed pseudonyms. The server learns how the parties' rows overlap. "
        "Every party learns which of its own IDs all the others have too, and may learn their numbers of rows. Column "
        "names leave as keyed hashes: if two parties share one, the session stops and the later party learns which.",
    }
)
_EVALUATION_LEAKAGE = frozendict(
    {
        Partition.HORIZONTAL: "Every party gets each fold's model and confusion matrix, and a histogram of the "
        "scores. The difference between two models describes the rows of each class in a fold, which are at least "
        "`privacy.min_count`.",
        Partition.VERTICAL: "Every party gets the confusion matrix and the AUC over all folds, and no test row's "
        "prediction.",
    }
)
_NETWORK_LEAKAGE = "The broker and the network see who takes part, and each message's time and size."


def describe_session_leakage(plan: SessionPlan) -> list[str]:
    """The general lines assume the default settings. The lines for unsafe settings say what they add."""
    session = plan.session
    lines = _describe_noisy_leakage(session) if session.is_differentially_private else _describe_exact_leakage(plan)
    for setting in get_unsafe_settings(plan):
        lines.append(f"With {setting.description}, {setting.disclosure}. A party needs --allow {setting.name}.")
    return [*lines, _NETWORK_LEAKAGE, "All this holds as long as the server does not collude with a party."]


def _describe_noisy_leakage(session: Session) -> list[str]:
    rest = "The rest trains the model."
    if evaluation := session.evaluation:
        rest = "Of the rest, a tenth pays for the tests, and the final model and each fold's get equal parts."
        if evaluation.holdout and evaluation.repeats == 1:
            rest = "The rest trains the model, and also tests it on the rows that the training left out."
    return [
        f"{format_guarantee(session.privacy.epsilon or 0, session.privacy.effective_delta)} It covers all that any "
        "role learns from your rows. Your column names are public, and so is whether your file can be read.",
        "The budget goes in turn to the row count (1%), the classes (1% to 45% of what remains), categories and "
        f"magnitudes (8% to 35%), and bin edges and bounds (15%). {rest}",
        "Your sums leave under masks. The server and one party each add noise that would suffice alone.",
    ]


def _describe_exact_leakage(plan: SessionPlan) -> list[str]:
    session = plan.session
    lines = [_ALIGNMENT_LEAKAGE[session.partition], *plan.protocol.describe_leakage()]
    if session.where:
        lines.append("Every party learns whether each condition of `where` excludes enough rows.")
    if session.evaluation:
        lines.append(_EVALUATION_LEAKAGE[session.partition])
    if session.is_vertical and any(party.predict for party in session.party):
        lines.append("For each new row the receiver learns its class, which depends on your columns.")
    return lines
