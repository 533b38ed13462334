"""Prints the tables in docs/performance.md: each target, the median over rounds, and the quartiles.

The GPU's table needs CuPy, PyTorch and a C compiler. pyinstrument and memray are shown if they are installed.
"""

import argparse

import gpu_costs
import host_costs

from gpuprof_nb.record.cuda import driver

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--only", choices=("gpu", "host"))
    parser.add_argument("--quick", action="store_true", help="leave out the ten million kernels")
    options = parser.parse_args()
    if options.only != "host" and not driver.gpu_present():
        print(f"The GPU's table is left out: {driver.NO_GPU}")
    elif options.only != "host":
        gpu_costs.measure(options.rounds, ten_million=not options.quick)
    if options.only != "gpu":
        host_costs.measure(options.rounds)
