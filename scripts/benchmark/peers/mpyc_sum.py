"""A secure sum of each party's counts: mpyc_sum.py LENGTH -M PARTIES"""

import sys

import numpy as np
from mpyc.runtime import mpc


async def main() -> None:
    field = mpc.SecFld(2**31 - 1)
    await mpc.start()
    shares = mpc.input(field.array(np.random.default_rng().integers(0, 1000, int(sys.argv[1]))))
    await mpc.output(sum(shares[1:], shares[0]))
    await mpc.shutdown()


mpc.run(main())
