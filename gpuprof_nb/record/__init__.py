"""Starts and stops recordings, and gives programs their annotations."""
