"""Fused lines: a whole graph in one launch, with each line on the chip from first stage to last.

    stages.py    each row's tensor expression, checked by the form for its kind
    program.py   which lines are kept, and which are computed again wherever they are read
    machine.py   emits the stages in order; `cpu/fused` and `gpu/fused` say how on their hardware

A `Schedule` cannot state this: it has no scan, no fast window, no loop that ends on the data, and
no way to keep a line of unknown length in registers.
"""
