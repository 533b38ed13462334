"""The user's labels and lines as a report words them."""

import math

from gpuprof_nb.model.trace import Trace
from gpuprof_nb.views.units import DASH

_UNITS = {"s": "seconds", "bytes": "bytes", "percent": "percent", "j": "J", "w": "W", "mhz": "MHz"}
_CAPITALS = ("cpu", "gpu", "io", "rss")


def printable(text: str) -> str:
    """A label must not move the terminal's cursor or break a row."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text.expandtabs(4))


def clipped(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def chart_label(text: str) -> str:
    return printable(clipped(text, 160))


def name_and_unit(column: str) -> tuple[str, str]:
    """A title for a column such as `io_read_bytes`, and the unit that its suffix names."""
    stem, _, suffix = column.rpartition("_")
    name, unit = (stem, _UNITS[suffix]) if stem and suffix in _UNITS else (column, "count")
    title = " ".join(word.upper() if word in _CAPITALS else word for word in name.split("_"))
    return chart_label(title[:1].upper() + title[1:]), unit


class Places:
    """Names lines of the user's code, and gives their text."""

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


_COUNTER_TITLES = {
    "cpu_s": "CPU time",
    "cpu_user_s": "CPU time, user",
    "cpu_system_s": "CPU time, system",
    "cpu_utilisation": "Cores busy",
    "peak_rss_bytes": "Rise in RSS",
    "io_read_bytes": "Read",
    "io_write_bytes": "Written",
    "gpu_energy_j": "Energy, device-wide",
    "gpu_power_w": "Power, device-wide",
}


def counter_title(name: str) -> str:
    return _COUNTER_TITLES.get(name) or name_and_unit(name)[0]
