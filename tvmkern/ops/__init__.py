"""What each operation computes: one tensor expression each, with no target named.

Every expression is a function `(dtype, result_dtype) -> output tensors`, listed in the catalogue.
"""
