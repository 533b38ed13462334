"""What users call: `profile()`, `load()` and the Profile that they give."""
