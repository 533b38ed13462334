"""The Trace Event format of Chrome, Perfetto and torch.profiler."""
