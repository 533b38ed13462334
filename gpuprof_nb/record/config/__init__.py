"""Where settings come from, and how their values are read."""
