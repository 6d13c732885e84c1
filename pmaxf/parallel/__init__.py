"""Ranks, threads and compiled kernels. The only package that imports mpi4py."""
