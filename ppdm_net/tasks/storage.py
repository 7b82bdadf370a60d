"""Reading and writing model.json."""

from collections import defaultdict
from pathlib import Path

import msgspec
import numpy as np

from ppdm_net.arrays import CountArray
from ppdm_net.data.inference.categories import find_literal_values
from ppdm_net.errors import DataError
from ppdm_net.files import MODEL_FILE, read_text
from ppdm_net.tasks.conditions import ConditionModel
from ppdm_net.tasks.model import MODEL_FORMAT, Model
from ppdm_net.tasks.registry import get_task_type


class _Envelope(msgspec.Struct):
    format: int
    task: str = ""


def serialize_model(model: Model) -> bytes:
    return msgspec.json.encode(model, enc_hook=np.ndarray.tolist) + b"\n"


def _decode_array(_array_type: type, nested_lists: object) -> CountArray:
    array = np.array(nested_lists)
    if array.dtype.kind not in "if":
        raise ValueError("Expected numbers")
    return array


def deserialize_model[M: Model](text: str | bytes, model_type: type[M]) -> M:
    return msgspec.json.decode(text, type=model_type, dec_hook=_decode_array)


def load_model(path: Path) -> Model:
    """`path` is a model.json, or a directory that has one."""
    path = path / MODEL_FILE if path.is_dir() else path
    text = read_text(path, "the model")
    try:
        envelope = msgspec.json.decode(text, type=_Envelope)
        if envelope.format not in (1, MODEL_FORMAT):
            raise DataError(
                f"{path} has format {envelope.format}, and this release reads {MODEL_FORMAT}. Upgrade ppdm-net."
            )
        model = deserialize_model(text, get_task_type(envelope.task).get_model_type())
    except msgspec.DecodeError as error:
        raise DataError(f"{path} is not a ppdm model: {error}.") from None
    if not model.is_consistent():
        raise DataError(f"{path} is damaged: its indices and shapes are inconsistent.")
    return _migrate_format_1(model) if model.format == 1 else model


def _migrate_format_1(model: Model) -> Model:
    """Format 1 has exact counts, which the defaults of the new keys express, and the classes in every shard.

    Its reader took NA among words for a category.
    """
    categories = defaultdict(list, model.get_known_categories())
    for condition in model.conditions if isinstance(model, ConditionModel) else ():
        categories[condition.column or ""] += filter(None, [condition.value])
    fields = [
        msgspec.structs.replace(field, literal_values=find_literal_values(sorted(set(categories[field.name]))))
        for field in model.fields
    ]
    shard = model.shard and msgspec.structs.replace(model.shard, label_holder=model.shard.receiver)
    return msgspec.structs.replace(model, format=MODEL_FORMAT, shard=shard, fields=fields)
