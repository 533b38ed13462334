"""What rules can ask of a profile that holds totals and no events."""

from dataclasses import dataclass

import pandas as pd

from gpuprof_nb.model.trace import Trace


@dataclass(frozen=True)
class Stated:
    trace: Trace
    regions: pd.DataFrame
    copies: pd.DataFrame
    rank: int | None  # the one that was asked for
    has_own_findings: bool  # they were drawn from events, which tell more
