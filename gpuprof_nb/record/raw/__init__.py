"""The collector's bytes, and how they become a trace. None of this needs native code."""
