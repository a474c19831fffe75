"""The kernel engine: CUDA C++ templates that NVRTC compiles on first use."""
