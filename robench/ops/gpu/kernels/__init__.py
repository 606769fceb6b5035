"""Triton kernels. Every tensor is contiguous; upper-case sizes are powers of two."""
