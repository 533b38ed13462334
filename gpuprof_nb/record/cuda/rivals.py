"""Finds out whether another profiler holds CUPTI, which serves one at a time."""

import functools
import gc
import os
import sys
from collections.abc import Callable
from typing import Any

from gpuprof_nb.record.patches import Patches

# Nsight and compute-sanitizer announce themselves through these.
_OUTSIDE_TOOLS = ("CUDA_INJECTION64_PATH", "NSYS_PROFILING_SESSION_ID", "NV_COMPUTE_PROFILER_PERFWORKS_DIR")


def running() -> str | None:
    """A profiler that is recording in this process. PyTorch's may do so without a subscription."""
    torch = sys.modules.get("torch.autograd.profiler")
    if getattr(torch, "_is_profiler_enabled", False):
        return "torch.profiler"
    jax = getattr(sys.modules.get("jax._src.profiler"), "_profile_state", None)
    return "jax.profiler" if getattr(jax, "profile_session", None) else None


def is_idle_torch() -> bool:
    """Whether an unnamed subscriber is a torch.profiler that has finished, and never lets go (PyTorch 2.11)."""
    torch = sys.modules.get("torch.profiler")
    others = "triton.profiler" in sys.modules or "cupti" in sys.modules or any(map(os.environ.get, _OUTSIDE_TOOLS))
    if torch is None or others:
        return False
    # During a schedule's warm-up it is tracing already, but does not count as enabled.
    return not any(
        isinstance(each, torch.profile)
        and getattr(each, "current_action", None) == torch.ProfilerAction.WARMUP
        and each.profiler is not None
        and each.profiler.kineto_results is None
        for each in gc.get_referrers(torch.profile)
    )


def before_torch_starts(action: Callable[[], None], patches: Patches) -> None:
    """Both of PyTorch's profilers first touch CUPTI in this method (PyTorch 2.0 to 2.11)."""

    def patch(module: Any) -> None:
        prepare = vars(getattr(module, "profile", object)).get("_prepare_trace")
        if prepare is None:
            return

        @functools.wraps(prepare)
        def act_then_prepare(*args: Any, **kwargs: Any) -> Any:
            action()
            return prepare(*args, **kwargs)

        patches.replace(module.profile, "_prepare_trace", act_then_prepare)

    patches.when_imported("torch.autograd.profiler", patch)
