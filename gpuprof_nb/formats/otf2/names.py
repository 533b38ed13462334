"""What our own OTF2 archives say beyond what Score-P's do."""

PROPERTY = "GPUPROF_NB::PROFILE"
"""JSON with a few facts of RunInfo."""
SPAN_AMOUNTS = ("event_ns", "flops", "bytes")
KEPT_COMPONENTS = ("wall_clock", "gpu_trace", "cuda_event")
