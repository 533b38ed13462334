"""Pure functions from a trace to the tables that users see."""
