"""How profiles are shown. The notebook layer puts its own in `current`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Frontend:
    show: Callable[[Any], None]
    shows_html: bool = False


PLAIN = Frontend(lambda report: print(report.text()))
current = PLAIN
