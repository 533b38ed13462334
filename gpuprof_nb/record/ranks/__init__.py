"""Recording on many ranks: MPI's calls, and bringing each rank's profile to one place."""
