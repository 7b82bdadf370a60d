"""An unusable `predict` file stops the session before training."""

import pytest

from ppdm_net import InputError
from tests.support import memory
from tests.support.sessions import write_session

TABLE = {"id": range(12), "x": range(12), "class": list("pq") * 6}
OTHER_COLUMNS = {"id": range(12), "y": range(12)}
VERTICAL = {"partition": "vertical"}


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize(
    ("second_table", "new_rows", "keys", "message"),
    [
        (TABLE, {"a": "x\n1\nmany\n"}, {}, 'column "x" holds "many"'),
        (TABLE, {"a": "z\n1\n"}, {}, 'no column "x"'),
        (OTHER_COLUMNS, {"a": "id,x\n1,1\n", "b": "id,y\n1,many\n"}, VERTICAL, 'column "y" holds "many"'),
        (OTHER_COLUMNS, {"a": "id,x\n1,1\n", "b": "id,y\n2,1\n"}, VERTICAL, "0 IDs are common"),
        (OTHER_COLUMNS, {"a": "id,x,y\n1,1,many\n"}, VERTICAL | {"reveal": True}, 'column "y" holds "many"'),
    ],
    ids=["bad cell", "missing column", "joint bad cell", "joint without overlap", "revealed bad cell"],
)
def test_a_bad_prediction_file_is_refused_before_training(second_table, new_rows, keys, message, pooled):
    path = write_session({"a": TABLE, "b": second_table}, new_rows, id="id", **keys)
    phases = []
    with pytest.raises(InputError, match=message):
        memory.run_session(
            path, pooled=pooled, on_progress=lambda progress: phases.append((progress.role, progress.phase))
        )
    role = "pooled" if pooled else "a"
    assert (role, "reading") in phases
    assert (role, "training") not in phases
