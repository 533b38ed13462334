"""Finds out whether another profiler holds CUPTI, which serves one at a time."""

import gc
import os
import sys

# Nsight and compute-sanitizer announce themselves through these.
_OUTSIDE_TOOLS = ("CUDA_INJECTION64_PATH", "NSYS_PROFILING_SESSION_ID", "NV_COMPUTE_PROFILER_PERFWORKS_DIR")


def running() -> str | None:
    """A profiler that is recording in this process. PyTorch's may do so without a subscription."""
    torch = sys.modules.get("torch.autograd.profiler")
    if getattr(torch, "_is_profiler_enabled", False):
        return "torch.profiler"
    jax = getattr(sys.modules.get("jax._src.profiler"), "_profile_state", None)
    return "jax.profiler" if getattr(jax, "profile_session", None) else None


def is_idle_torch(holder: str) -> bool:
    """Whether the subscriber is a torch.profiler that has finished, and never lets go (PyTorch 2.11)."""
    torch = sys.modules.get("torch.profiler")
    others = "triton.profiler" in sys.modules or "cupti" in sys.modules or any(map(os.environ.get, _OUTSIDE_TOOLS))
    if torch is None or others or (holder and not holder.lower().startswith(("cupti", "kineto", "pytorch"))):
        return False
    # During a schedule's warm-up it is tracing already, but does not count as enabled.
    return not any(
        isinstance(each, torch.profile)
        and getattr(each, "current_action", None) == torch.ProfilerAction.WARMUP
        and each.profiler is not None
        and each.profiler.kineto_results is None
        for each in gc.get_referrers(torch.profile)
    )
