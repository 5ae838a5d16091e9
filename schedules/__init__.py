"""How each tensor expression runs: loop structure, tiling and launches, per target.

A schedule reads an expression's sources, combiners and identities from its tagged stages
(`stages.py`) and restages them as TIR loops (`kernel.py`). It states no arithmetic of an
operation itself. This file and `parameters.py` import no TVM, so the runtime may read them.
"""
