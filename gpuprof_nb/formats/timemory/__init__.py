"""timemory's output: a few files for each component."""
