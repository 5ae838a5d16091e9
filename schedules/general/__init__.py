"""The general schedule: any tensor expression, on `tvm.s_tir.Schedule`.

    stages.py    groups the expression's stages, and finds where each may be computed
    seal.py      hides their arithmetic in opaque calls, and makes the `PrimFunc`
    cpu.py       the schedule for CPUs; gpu.py is that for GPUs, and fusion.py what they share
    nest.py      reads the scheduled function back as loops and blocks
    lower.py     emits those as kernels, on vector lanes (lanes.py) or on threads (threads.py)

TVM's own lowering is not used, since its simplifier and vectoriser assume that no value is NaN.
"""
