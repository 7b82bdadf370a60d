"""Two parties match this many IDs each, in one process: psi_match.py IDS"""

import sys
import time

import private_set_intersection.python as psi

ids = [str(number) for number in range(int(sys.argv[1]))]
start_time = time.perf_counter()
client, server = psi.client.CreateWithNewKey(True), psi.server.CreateWithNewKey(True)
setup = server.CreateSetupMessage(1e-9, len(ids), ids)
assert len(client.GetIntersection(setup, server.ProcessRequest(client.CreateRequest(ids)))) == len(ids)
print(time.perf_counter() - start_time)
