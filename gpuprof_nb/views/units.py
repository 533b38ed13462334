from gpuprof_nb.analysis.units import DASH, by_suffix, duration, flop_rate, rate, share, size, whole

__all__ = ["DASH", "by_suffix", "duration", "flop_rate", "rate", "share", "size", "whole"]
