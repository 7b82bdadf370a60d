"""The settings that disclose more than the defaults, and a site's consent to each."""

from collections.abc import Iterable

from ppdm_net.config.schema import DEFAULT_MIN_COUNT, EvaluationConfig, PrivacyConfig
from ppdm_net.errors import InputError
from ppdm_net.protocols.base import UnsafeSetting
from ppdm_net.runtime.plan import SessionPlan

_MAX_PRIVATE_FOLDS = 10
_MAX_EPSILON = 10
_MAX_DELTA = 1e-5
ALL_SETTINGS = "all"


def _get_unsafe_budgets(privacy: PrivacyConfig) -> list[UnsafeSetting]:
    """The guarantee covers two parties, every `min_count` and any evaluation."""
    limits = {"epsilon": (privacy.epsilon or 0, _MAX_EPSILON), "delta": (privacy.effective_delta, _MAX_DELTA)}
    return [
        UnsafeSetting(name, f"privacy.{name} above {limit:g}", "the guarantee is too weak to hide a single record")
        for name, (value, limit) in limits.items()
        if value > limit
    ]


def get_unsafe_settings(plan: SessionPlan, party_name: str | None = None) -> list[UnsafeSetting]:
    """Return those that concern `party_name`, or any party."""
    session = plan.session
    if session.is_differentially_private:
        return _get_unsafe_budgets(session.privacy)
    evaluation = session.evaluation or EvaluationConfig()
    trains = not session.uses_stored_model
    fold_disclosure = "each fold's model is one more set of equations in this site's rows"
    settings = [
        trains
        and not session.is_vertical
        and session.min_party_count == 2
        and UnsafeSetting(
            "two-parties",
            "only two horizontal parties",
            "the other can subtract its own counts from the model and read this site's",
        ),
        trains
        and session.privacy.min_count < DEFAULT_MIN_COUNT
        and UnsafeSetting(
            "min-count",
            f"privacy.min_count = {session.privacy.min_count}",
            "the model can show single records, rare names and labels",
        ),
        session.is_vertical
        and session.reveal
        and UnsafeSetting(
            "reveal",
            "reveal = true",
            "every party gets this site's column names, conditions and their relation to the classes",
        ),
        trains
        and any(party.where for party in session.party if party_name in (None, party.name))
        and UnsafeSetting(
            "vertical-where",
            "`where` in a vertical session",
            "the other parties learn, for each ID that they have, whether its row here meets the condition",
        ),
        session.privacy.reveal_scores
        and UnsafeSetting(
            "reveal-scores",
            "privacy.reveal_scores = true",
            "a row's probabilities can identify its values at this site",
        ),
        evaluation.seed is not None
        and UnsafeSetting("seed", "evaluation.seed", f"all roles know the folds, and {fold_disclosure}"),
        evaluation.repeats > 1 and UnsafeSetting("repeats", "evaluation.repeats", fold_disclosure),
        (evaluation.folds or 0) > _MAX_PRIVATE_FOLDS
        and UnsafeSetting("folds", f"evaluation.folds above {_MAX_PRIVATE_FOLDS}", fold_disclosure),
    ]
    return [*(plan.protocol.get_unsafe_settings() if trains else ()), *(setting for setting in settings if setting)]


def _normalize_setting_name(text: str) -> set[str]:
    """Accept a session key too, as in privacy.min_count or protocol=published."""
    key, _, value = text.strip().lower().replace("_", "-").partition("=")
    return {key.strip().rpartition(".")[2], value.strip(' "')}


def find_refused_settings(
    plan: SessionPlan, allowed_settings: Iterable[str], party_name: str | None
) -> list[UnsafeSetting]:
    allowed_names = {*_normalize_setting_name(text) for text in allowed_settings}
    return [
        setting for setting in get_unsafe_settings(plan, party_name) if not allowed_names & {setting.name, ALL_SETTINGS}
    ]


def check_consent(plan: SessionPlan, allowed_settings: Iterable[str], party_name: str | None = None) -> None:
    """For roles on their own machines, whose data is presumed to be private."""
    refused = find_refused_settings(plan, allowed_settings, party_name)
    if refused:
        lines = [f"  {setting.description}: {setting.disclosure}." for setting in refused]
        options = " ".join(f"--allow {setting.name}" for setting in refused)
        raise InputError(
            "\n".join(
                [
                    "The session discloses more than the defaults do:",
                    *lines,
                    f"Change the session file, or consent with {options}. For public data, --public-data allows all.",
                ]
            )
        )
