from gpuprof_nb.analysis.units import DASH, by_suffix, duration, rate, share, size, whole

__all__ = ["DASH", "by_suffix", "duration", "rate", "share", "size", "whole"]
