"""The GPU target: the fusion plan as a module of Triton kernels."""
