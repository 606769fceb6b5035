"""Fused kernels for the CPU, on Numba.

Every module here is imported when a kernel is first needed, and registers its kernels with
`Operator.register`. So a new kernel is one new file.
"""
