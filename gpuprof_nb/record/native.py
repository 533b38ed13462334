"""The extension module, or a stand-in that records nothing where the package is only a viewer."""

import sys
from typing import TYPE_CHECKING

missing: str | None = None
"""Why nothing can be recorded here."""

if TYPE_CHECKING:
    from gpuprof_nb.native import _core as core
else:
    try:
        from gpuprof_nb.native import _core as core
    except ImportError as error:
        from gpuprof_nb.record import viewer as core

        missing = (
            f"The native collector did not load ({error}). Reinstall gpuprof_nb for this Python."
            if sys.platform == "linux"
            else "Recording needs Linux. Here gpuprof_nb only opens and shows saved profiles."
        )

__all__ = ["core", "missing"]
