"""Searching a role's view for other parties' column names and categories."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from ppdm_net.config.schema import DEFAULT_MIN_COUNT
from ppdm_net.data.column import CategoricalColumn
from ppdm_net.data.normalization import normalize_header, normalize_value
from ppdm_net.data.table import Table
from ppdm_net.experiments.audit.recorded_run import AttackScore, RecordedRun
from ppdm_net.serialization import Message
from ppdm_net.tasks.conditions import ConditionModel
from ppdm_net.tasks.storage import load_model

_MIN_WORD_SIZE = 6  # In bytes. A shorter word occurs in ciphertext by chance.
_MAX_WORDS = 300
_PROTOCOL_WORDS = "number category frequencies gaussians counts values means variances parent conditions covered"


def _get_message_type_names(base: type[Message] = Message) -> list[str]:
    return [base.__name__, *[*_get_message_type_names(subclass) for subclass in base.__subclasses__()]]


def search_plaintext(run: RecordedRun, messages: Iterable[bytes]) -> AttackScore:
    """Count the column names and categories in `messages`, except words that the protocols themselves send."""
    excluded_text = " ".join([_PROTOCOL_WORDS, *run.party_names, *_get_message_type_names()])
    columns = [*table.all_columns for table in run.ground_truth.values()]
    texts = [column.name for column in columns]
    texts += [*column.categories for column in columns if isinstance(column, CategoricalColumn)]
    words = [text.encode() for text in dict.fromkeys(texts) if text not in excluded_text]
    words = [word for word in words if len(word) >= _MIN_WORD_SIZE][:_MAX_WORDS]
    return AttackScore(len({word for message in messages for word in words if word in message}), len(words))


def _count_names(table: Table) -> Counter[tuple[str, str]]:
    """Return the number of rows by normalized header and normalized category."""
    counts: Counter[tuple[str, str]] = Counter()
    for column in table.all_columns:
        if isinstance(column, CategoricalColumn):
            keys = ((normalize_header(column.name), normalize_value(value)) for value in column.categories)
            counts.update(
                dict(zip(keys, np.bincount(column.codes, minlength=len(column.categories)).tolist(), strict=False))
            )
    return counts


def search_rare_names(run: RecordedRun, party_name: str) -> AttackScore:
    """Count the other parties' names of fewer than `DEFAULT_MIN_COUNT` rows that the party's schema or model has."""
    counts_by_party = {name: _count_names(table) for name, table in run.input_tables.items()}
    own_names = counts_by_party.pop(party_name).keys()
    totals = sum(counts_by_party.values(), Counter())
    rare_names = {name for name, count in totals.items() if count < DEFAULT_MIN_COUNT} - own_names
    model = load_model(run.directory / party_name)
    model_names = [(run.pooled_table.labels.name, name) for name in model.classes]
    model_names += [
        (column_name, value) for column_name, values in model.get_known_categories().items() for value in values
    ]
    if isinstance(model, ConditionModel):
        model_names += [(condition.column or "", condition.value or "") for condition in model.conditions]
    seen_names = {(normalize_header(column_name), normalize_value(value)) for column_name, value in model_names}
    return AttackScore(
        len(rare_names & (seen_names | _count_names(run.aligned_tables[party_name]).keys())), len(rare_names)
    )


def count_readable_remote_parts(run: RecordedRun) -> AttackScore:
    """Count the other parties' conditions or columns that the first party can read in its vertical model."""
    model = run.first_party_model
    local_names, *other_names = ({column.name for column in table.columns} for table in run.ground_truth.values())
    remote_names = {*names for names in other_names} - local_names
    if not isinstance(model, ConditionModel):
        return AttackScore(sum(field.name in remote_names for field in model.get_input_fields()), len(remote_names))
    readable_count = sum(condition.column in remote_names for condition in model.conditions)
    return AttackScore(
        readable_count, readable_count + sum(not condition.is_readable for condition in model.conditions)
    )
