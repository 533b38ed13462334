"""Makes the raw recordings that tests/unit/test_replay.py decodes. It needs a GPU and CuPy.

PYTHONPATH=tests python tests/recordings/record.py [FOLDER]
"""

import lzma
import sys
from pathlib import Path

from gpuprof_nb.api import recorder
from gpuprof_nb.record.raw import layout
from support.programs import COPIES, YAX, cells
from support.shell import Notebook


def without_paths(raw):
    """Files go by the names that reports give them, so that no recording holds a machine's paths."""
    names = {path: file["name"] for path, file in raw.facts["files"].items()}
    facts = {
        **raw.facts,
        "files": {names[path]: file for path, file in raw.facts["files"].items()},
        "main_path": names[raw.facts["main_path"]],
    }
    return layout.RawRecording(raw.records, [names.get(each, each) for each in raw.strings], facts)


def record(folder, name, setup, cell):
    def keep_and_decode(raw):
        (folder / f"{name}.raw.xz").write_bytes(lzma.compress(layout.serialise(without_paths(raw))))
        return decode(raw)

    decode, recorder.decode = recorder.decode, keep_and_decode
    with Notebook() as notebook:
        notebook.run(setup)
        print(notebook.profile(cell, f"--warmup 1 -n {name}").text(), end="\n\n")
    recorder.decode = decode


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
    for workload, cell in COPIES:
        record(folder, f"{workload}_{cell}", cells(workload)["setup"], cells(workload)[cell])
    record(folder, "yax", "import numpy as np, cupy as xp", YAX)
