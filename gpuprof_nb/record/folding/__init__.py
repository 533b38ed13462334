"""Past `max_memory`, a recording's older records are folded into totals."""
