"""Turns the NVTX ranges in CuPy and PyTorch code into regions.

NVTX looks for a tool once, at a library's first range, and by then a notebook has often made one.
Wrapping the Python functions works in any order, and leaves NVTX itself to Nsight.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

from gpuprof_nb.model.schema import SpanKind
from gpuprof_nb.record.native import core
from gpuprof_nb.record.patches import Patches
from gpuprof_nb.record.session import Session

_CUPY_MODULES = ("cupy_backends.cuda.libs.nvtx", "cupy.cuda.nvtx")


def follow(session: Session, patches: Patches) -> None:
    def push(label: object) -> None:
        core.push_nvtx(str(label))

    def pop(_: object) -> None:
        core.pop_nvtx()

    def mark(label: object) -> None:
        core.close_span(core.open_span(SpanKind.EVENT, str(label), True))

    def in_cupy(_: object) -> None:
        for module in filter(None, map(sys.modules.get, _CUPY_MODULES)):
            _wrap(
                module, {"RangePush": push, "RangePushC": push, "RangePop": pop, "Mark": mark, "MarkC": mark}, patches
            )

    def in_torch(module: Any) -> None:
        _wrap(getattr(module, "_nvtx", None), {"rangePushA": push, "rangePop": pop, "markA": mark}, patches)

    patches.when_imported("cupy.cuda", in_cupy)
    patches.when_imported("torch.cuda.nvtx", in_torch)
    if session.caller is not None:
        patches.callback(_warn_of_unseen, session, session.caller.f_globals)


def _wrap(module: object, actions: dict[str, Callable[[object], None]], patches: Patches) -> None:
    def wrapper(original: Any, action: Callable[[object], None]) -> Any:
        @functools.wraps(original)
        def call_then_record(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            action(args[0] if args else kwargs.get("message"))
            return result

        return call_then_record

    for name, action in actions.items():
        if original := getattr(module, "__dict__", {}).get(name):
            patches.replace(module, name, wrapper(original, action))


def _warn_of_unseen(session: Session, names: dict[str, Any]) -> None:
    """Names that were bound before the recording go round the wrappers, and the nvtx package is native."""
    unseen = [getattr(sys.modules.get(_CUPY_MODULES[0]), name, None) for name in ("RangePush", "RangePushC")]
    unseen += [
        sys.modules.get("nvtx"),
        *(getattr(sys.modules.get("nvtx"), name, None) for name in ("annotate", "push_range")),
    ]
    ids = {id(getattr(each, "__wrapped__", each)) for each in unseen if each is not None}
    found = [name for name, value in list(names.items()) if id(value) in ids and not name.startswith("_")]
    if found:
        session.warn(
            f"NVTX ranges made through `{found[0]}` do not appear as regions, as it goes straight to NVTX. "
            "Use kp.region, cupyx.profiler.time_range, cupy.cuda.nvtx.RangePush by its full name, or torch.cuda.nvtx."
        )
