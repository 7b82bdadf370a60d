"""ID3 with the Gini index on secret-shared rows: mpyc_id3.py FILE -M PARTIES

It has the method and the defaults of MPyC's np_id3gini demo (de Hoogh, Schoenmakers, Chen and op den Akker, 2014).
"""

import csv
import math
import sys
from pathlib import Path

import numpy as np
from mpyc.runtime import mpc

MIN_NODE_FRACTION = 0.05
DIVISOR_SCALE = 8  # A branch of n rows has the divisor 8n + 1, which is never 0.


class FractionKey:
    size = 2  # MPyC compares along the last axis.

    def __init__(self, fractions: np.ndarray) -> None:
        self.numerators, self.denominators = fractions[..., 0], fractions[..., 1]

    def __lt__(self, other: FractionKey) -> np.ndarray:
        return self.numerators * other.denominators < other.numerators * self.denominators


def compute_purity(table: np.ndarray) -> np.ndarray:
    """Return a numerator and a denominator, from value by class counts."""
    divisors = DIVISOR_SCALE * table.sum(axis=1) + 1
    denominator = mpc.prod(divisors.tolist())
    return mpc.np_fromlist([((table * table).sum(axis=1) / divisors).sum() * denominator, denominator])


async def count_nodes(membership: np.ndarray, columns: list[np.ndarray], labels: np.ndarray) -> int:
    """Grow the subtree of the rows in `membership`. Each column is value by row."""
    class_counts = labels @ membership
    label, majority_count = class_counts.argmax(arg_unary=False)
    row_count = class_counts.sum()
    stop_reasons = (row_count <= int(MIN_NODE_FRACTION * len(membership))) + (majority_count == row_count)
    if not columns or not await mpc.is_zero_public(stop_reasons):
        await mpc.output(label)
        return 1
    labelled_rows = (membership * labels).T
    purities = np.stack([compute_purity(column @ labelled_rows) for column in columns])
    best = int(await mpc.output(purities.argmax(key=FractionKey, arg_unary=False, arg_only=True)))
    remaining_columns = columns[:best] + columns[best + 1 :]
    return 1 + sum([await count_nodes(child, remaining_columns, labels) for child in membership * columns[best]])


async def main(cells: np.ndarray) -> None:
    one_hot_columns = [np.unique(column)[:, None] == column for column in cells]
    row_count = cells.shape[1]
    product_bits = sorted(
        len(column) * math.log2(DIVISOR_SCALE * row_count / len(column) + 1) for column in one_hot_columns
    )
    integer_type = mpc.SecInt(math.ceil(sum(product_bits[-2:])) + row_count.bit_length())
    *columns, labels = (integer_type.array(column) for column in one_hot_columns)
    await mpc.start()
    node_count = await count_nodes(integer_type.array(np.ones(row_count, object)), columns, labels)
    await mpc.shutdown()
    print(node_count, "nodes")


mpc.run(main(np.array(list(csv.reader(Path(sys.argv[1]).read_text().splitlines()))[1:]).T))
