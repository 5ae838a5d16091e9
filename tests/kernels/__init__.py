"""Kernels that users write, against their plain functions on each line."""
