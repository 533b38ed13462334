"""`kp.components()`."""

import pandas as pd

from gpuprof_nb.record import native, registry
from gpuprof_nb.record.session import Session
from gpuprof_nb.record.settings import settings


def components() -> pd.DataFrame:
    """A row for each component: whether it is available here, and if not, why."""
    session = Session((), None, settings.cupti_library)
    rows = []
    for name, component in registry.COMPONENTS.items():
        reason = native.missing or component(session).unavailable() or ""
        rows.append((name, not reason, reason[:1].upper() + reason[1:], component.description))
    return pd.DataFrame(rows, columns=["name", "available", "reason", "description"])
