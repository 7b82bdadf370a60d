"""A session on three parts of a pandas frame: ppdm_frames.py FILE"""

import sys
import time

import pandas as pd

import ppdm_net

frame = pd.read_csv(sys.argv[1], dtype="category")
part_size = len(frame) // 3 + 1
parts = {f"party-{index + 1}": frame[index * part_size : (index + 1) * part_size] for index in range(3)}
start_time = time.perf_counter()
ppdm_net.run({"task": "naive-bayes", "partition": "horizontal", "target": "class"}, data=parts, out="out").model()
print(time.perf_counter() - start_time)
