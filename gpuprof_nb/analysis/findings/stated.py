"""What rules can ask of a profile that holds totals and no events."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from gpuprof_nb.model.trace import Trace


@dataclass(frozen=True)
class Stated:
    trace: Trace
    regions: pd.DataFrame
    copies: pd.DataFrame
    rank: int | None  # the one that was asked for
    has_own_findings: bool  # its ranks drew them from their events, which tell more

    @cached_property
    def is_petsc(self) -> bool:
        return self.trace.info.origin.startswith("PETSc")
