"""The best time among a library's miners, on data that is already in its form: itemsets.py LIBRARY FILE SUPPORT"""

import csv
import math
import sys
import time
from functools import partial
from pathlib import Path

library, path, support = sys.argv[1], Path(sys.argv[2]), float(sys.argv[3])
rows = list(csv.reader(path.read_text().splitlines()))
if path.suffix == ".csv":
    rows = [[f"{name}={cell}" for name, cell in zip(rows[0], row, strict=True) if cell] for row in rows[1:]]
if library == "pyfim":
    import fim

    min_count = math.ceil(support * len(rows) - 1e-9)
    miners = [partial(miner, rows, supp=-min_count) for miner in (fim.fpgrowth, fim.eclat, fim.apriori)]
else:
    import pandas as pd
    from mlxtend.frequent_patterns import apriori, fpgrowth
    from mlxtend.preprocessing import TransactionEncoder

    item_matrix = pd.DataFrame(TransactionEncoder().fit_transform(rows))
    miners = [partial(fpgrowth, item_matrix, support), partial(apriori, item_matrix, support, low_memory=True)]
times = []
for miner in miners:
    start_time = time.perf_counter()
    itemsets = miner()
    times.append(time.perf_counter() - start_time)
print(len(itemsets), "itemsets", min(times))
