"""Makes the raw recordings that tests/unit/test_replay.py decodes. It needs a GPU and CuPy.

PYTHONPATH=tests python tests/recordings/record.py [FOLDER]
"""

import sys
from pathlib import Path

from support.programs import COPIES, YAX, cells
from support.recordings import keeping_raw, write_raw
from support.shell import Notebook


def record(folder, name, setup, cell):
    with Notebook() as notebook, keeping_raw() as raw_of:
        notebook.run(setup)
        write_raw(folder / f"{name}.raw.xz", raw_of(notebook.profile(cell, f"--warmup 1 -n {name}")))


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
    for workload, cell in COPIES:
        record(folder, f"{workload}_{cell}", cells(workload)["setup"], cells(workload)[cell])
    record(folder, "yax", "import numpy as np, cupy as xp", YAX)
