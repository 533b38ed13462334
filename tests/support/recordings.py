"""Raw recordings from a real GPU (see tests/recordings/record.py), decoded afresh."""

import lzma
from pathlib import Path

import gpuprof_nb as kp
from gpuprof_nb.record.raw import layout
from gpuprof_nb.record.raw.decode import decode

FOLDER = Path(__file__).parents[1] / "recordings"
NAMES = sorted(path.name.removesuffix(".raw.xz") for path in FOLDER.glob("*.raw.xz"))


def raw_recording(name):
    return layout.parse(lzma.decompress((FOLDER / f"{name}.raw.xz").read_bytes()))


def replay(name):
    return kp.Profile(decode(raw_recording(name)))
