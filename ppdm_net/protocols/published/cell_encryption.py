"""Paper 3: outsourced mining of cells under deterministic encryption, with keys that the server issues.

Input and output are those of `ciphered-table`. Leakage: the server can decrypt every column name and cell.

1. The server sends each party an 8-digit key.
2. Each party encrypts every cell under it, and sends the code of each distinct ciphertext too.
3. The server continues as in `ciphered-table`.
"""

from functools import partial

import numpy as np
import polars as pl

from ppdm_net.arrays import BytesArray, IntArray
from ppdm_net.crypto.published import CellCipher, generate_cell_key
from ppdm_net.data.column import Column, NumericColumn
from ppdm_net.mpc.context import PartyContext, ServerContext
from ppdm_net.net.channel import Channel
from ppdm_net.protocols.ciphered_table import protocol as ciphered_table
from ppdm_net.protocols.dataset import AlignedDataset, LabelOwnership
from ppdm_net.serialization import Message
from ppdm_net.tasks.base import SymbolicTask
from ppdm_net.tasks.model import Model


class IssuedKey(Message, frozen=True):
    digits: str


class EncryptedColumn(Message, frozen=True):
    name: BytesArray
    cells: BytesArray
    distinct_codes: IntArray  # For the distinct ciphertexts, in ascending order.

    def get_codes(self) -> IntArray:
        return self.distinct_codes[np.unique(self.cells, return_inverse=True)[1]]


def format_cells(column: Column) -> pl.Series:
    cells = pl.Series(column.values, nan_to_null=True) if isinstance(column, NumericColumn) else column.to_strings()
    return cells.cast(pl.String).fill_null("")


def _encrypt_column(cipher: CellCipher, column: Column, codes: IntArray) -> EncryptedColumn:
    cells = column.values if isinstance(column, NumericColumn) else column.codes
    _, first_rows, inverse = np.unique(cells, return_index=True, return_inverse=True)
    ciphertexts = cipher.encrypt(format_cells(column.select_rows(first_rows)).to_list())
    return EncryptedColumn(
        cipher.encrypt([column.name]), ciphertexts[inverse], codes[first_rows][np.argsort(ciphertexts)]
    )


async def run_party(party: PartyContext, task: SymbolicTask, dataset: AlignedDataset) -> Model:
    cipher = CellCipher((await party.server.receive(IssuedKey)).digits)
    return await ciphered_table.run_party(party, task, dataset, partial(_encrypt_column, cipher))


async def _receive_encrypted_column(party: Channel) -> IntArray:
    return (await party.receive(EncryptedColumn)).get_codes()


async def run_server(server: ServerContext, task: SymbolicTask, labels: LabelOwnership) -> None:
    for party in server.parties:
        await party.send(IssuedKey(generate_cell_key()))
    await ciphered_table.run_server(server, task, labels, _receive_encrypted_column)
