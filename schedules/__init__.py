"""How each tensor expression runs: loop structure, tiling and launches, per target.

`general` takes any expression. The templates in `cpu` and `gpu` take those that `forms` accepts.
All write TIR through `builder`, and none states any arithmetic of an operation itself.

This file and `parameters.py` import no TVM, so the runtime may read them.
"""
