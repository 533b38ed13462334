"""The tables that every source of measurements ends in, and their storage."""
