"""Notes which NumPy array `cupy.asarray` uploads. The driver sees only CuPy's staging buffer (CuPy 14)."""

from contextlib import suppress
from typing import Any

import numpy as np

from gpuprof_nb.record.native import core
from gpuprof_nb.record.patches import Patches


def follow_uploads(cupy: Any, patches: Patches) -> None:
    """This may run inside the user's `import cupy`. Without it, findings go by the data alone."""
    with suppress(AttributeError, KeyError):
        original = cupy._core.array

        def array(obj: Any, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            made = original(obj, *args, **kwargs)
            if type(obj) is np.ndarray and obj.size:
                core.log_upload(obj, obj.nbytes)
            return made

        patches.replace(cupy._core, "array", array)
