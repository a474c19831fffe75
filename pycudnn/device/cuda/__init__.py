"""NVIDIA GPUs, through the driver API, which is the same under CUDA 12 and 13."""
