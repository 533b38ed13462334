"""Lines of the user's code, as reports and findings name them."""

import math

from gpuprof_nb.analysis.units import DASH
from gpuprof_nb.model.trace import Trace


class Places:
    def __init__(self, trace: Trace) -> None:
        self._main_file, lines = trace.info.main_file, trace.sources
        self.files: dict[str, dict[int, str]] = {}
        for file, line, text in zip(
            trace.texts[lines.file], lines.line.tolist(), trace.texts[lines.source], strict=True
        ):
            self.files.setdefault(file, {})[line] = text

    def name(self, file: str, line: float) -> str:
        if math.isnan(line):
            return DASH
        return f"line {line:.0f}" if file == self._main_file else f"{file.rpartition('/')[2]}:{line:.0f}"

    def source(self, file: str, line: float) -> str:
        return "" if math.isnan(line) else self.files.get(file, {}).get(int(line), "").strip()
