"""Programs that record themselves into spools: Kokkos and CUDA programs, and Python scripts."""
