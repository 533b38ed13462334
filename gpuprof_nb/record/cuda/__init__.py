"""What the components need from CUDA, CUPTI and CuPy."""
