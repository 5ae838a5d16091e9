"""Each schedule's tunable parameters, by family and shape regime. The first choice is the default.

Every combination gives right results; a template lowers a value that its target cannot hold.
This module imports no TVM.
"""

from __future__ import annotations

from collections.abc import Mapping

Parameters = Mapping[str, int]
Settings = Mapping[str, Parameters]
"""Parameters by regime."""
Choices = Mapping[str, tuple[int, ...]]
Space = Mapping[str, Choices]

_THREADS = (256, 128, 512)
"""Threads in a workgroup."""
_VECTOR = (16, 8, 4, 2, 1)
"""Elements in one access, up to 16 bytes."""
_WAVES = (16, 4, 8, 32, 64)
"""Workgroups for each multiprocessor, when slices are cut into parts to fill the machine."""
_ITEMS = (15, 19, 11, 23, 7)
"""Consecutive elements that a thread holds."""
_RESIDENTS = (2, 1)
"""Workgroups that CUDA's compiler must leave registers for."""

_GPU_ROWS = {
    "threads": _THREADS,
    "vector": _VECTOR,
    "unroll": (4, 2, 8),
    "depth": (4, 1, 2, 8, 16),
    "waves": _WAVES,
}
_GPU_COLUMNS = {
    "threads": _THREADS,
    "vector": (4, 2, 8),
    "unroll": (8, 4, 16),
    "width": (32, 16, 64, 128),
    "waves": _WAVES,
}
_GPU_COUNTS = {
    "threads": (512, 256, 1024),
    "vector": _VECTOR,
    "unroll": (2, 1, 4),
    "counters": (8192, 4096, 12288, 2048),
    "waves": (8, 4, 16),
}
_GPU_STAGED = {"threads": (128, 64, 256), "items": (32, 16, 24, 40)}
_GPU_SCAN = {"threads": _THREADS, "items": _ITEMS, "waves": (8, 4, 16, 32)}

_GPU: Mapping[str, Space] = {
    "box": {"tiles": {"threads": (128, 96, 160), "rows": (95, 63, 79), "loads": (32, 16, 48)}},
    "elementwise": {
        "dense": {"threads": _THREADS, "vector": _VECTOR, "unroll": (2, 1, 4)},
        "strided": {"threads": _THREADS},
    },
    "line": {
        "line rows": {"threads": (32, 64, 128), "unroll": (8, 4, 2)},
        "line columns": {"threads": (512, 256, 1024), "width": (16, 8, 32), "unroll": (8, 4, 2)},
        "resident rows": {"threads": (128, 64, 256), "items": (33, 17, 9)},
        "resident": {"threads": (512, 256, 1024), "items": (33, 17, 9)},
        "stepping": {"threads": _THREADS, "items": (8, 16, 4)},
        "stepping rows": {"threads": (64, 32, 128), "items": (8, 4, 16)},
        "strips": {"threads": (128, 64, 256), "items": (24, 16, 32), "waves": (16, 4, 8)},
        "long rows": {"threads": (128, 64, 256), "items": (33, 17, 9)},
        "streaming": {"threads": (256, 512), "items": (15, 7), "waves": (4, 2, 8)},
        "radix": {"threads": _THREADS, "unroll": (8, 4, 16), "waves": (6, 3, 12, 24)},
    },
    "median": {
        "short rows": {"threads": _THREADS, "items": (12, 8, 16)},
        "short": {"threads": _THREADS, "items": (4, 2, 8)},
        "staged rows": {"threads": (64, 32, 128), "waves": (24, 12, 48)},
        "registers": {"threads": (128, 64, 256), "waves": (8, 4, 16)},
        "sliding": {"threads": (64, 32, 128), "waves": (16, 8, 32)},
    },
    "reduction": {
        "quads": {"threads": _THREADS, "unroll": (8, 4, 16)},
        "short": {"threads": _THREADS, "unroll": (4, 2, 8)},
        "direct": {"threads": _THREADS},
        "staged rows": _GPU_STAGED,
        "whole": _GPU_ROWS,
        "rows": _GPU_ROWS,
        "batched rows": _GPU_ROWS,
        "stepped rows": {**_GPU_ROWS, "vector": (1,), "unroll": (8, 4, 16)},
        "channels": _GPU_COLUMNS,
        "columns": _GPU_COLUMNS,
        "unaligned": {**_GPU_COLUMNS, "vector": (1,), "unroll": (16, 8), "width": (64, 32, 128)},
    },
    "histogram": {
        "whole": _GPU_COUNTS,
        "channels": _GPU_COUNTS,
        "scattered": {"threads": _THREADS},
    },
    "scan": {
        "short": {"threads": _THREADS, "items": (5, 7), "waves": (1,)},
        "staged rows": _GPU_STAGED,
        "whole": _GPU_SCAN,
        "rows": {**_GPU_SCAN, "depth": (8, 1, 2, 4, 32)},
        "channels": {**_GPU_SCAN, "threads": (192, 384, 256, 512, 128), "width": (16,)},
        "many columns": {"threads": (512, 256, 128), "items": (16, 8, 32), "waves": (16, 8, 32)},
        "columns": {**_GPU_SCAN, "width": (32, 16, 64, 128)},
    },
    "window": {
        "quads": {"threads": _THREADS, "unroll": (4, 8, 2, 1)},
        "long strips": {"threads": (128, 256), "items": (23, 19, 15), "residents": (6, 1)},
        "strips": {"threads": (128, 256), "items": (15, 19, 11)},
        "wide strips": {"threads": (480, 384), "items": (23, 31), "residents": _RESIDENTS},
        "ragged bands": {"threads": (512, 256), "items": (23, 19), "width": (64, 32)},
        "bands": {"threads": (512, 256), "items": (15, 19, 23), "width": (16, 32, 64)},
        "loose bands": {
            "threads": (512, 256),
            "items": (19, 15, 23),
            "width": (32, 16),
            "residents": _RESIDENTS,
        },
        "wide bands": {
            "threads": (480, 384),
            "items": (23,),
            "width": (8,),
            "residents": _RESIDENTS,
        },
        "short": {"threads": _THREADS, "items": (5, 7)},
        "rows": {"threads": _THREADS, "items": _ITEMS},
        "columns": {"threads": _THREADS, "items": _ITEMS, "width": (16, 8, 32)},
        "wide rows": {"threads": (480, 384, 704), "items": (23, 15, 31)},
        "wide columns": {"threads": (704, 480), "items": (15, 23), "width": (8,)},
        "huge": {"threads": _THREADS},
    },
}

_UNROLL = (4, 2, 1, 8)
"""Vectors in each step of a loop."""
_PREFETCH = (4096, 0, 1024, 8192)
"""How many bytes ahead to ask for."""
_NEAR = (512, 0, 1024, 2048)
"""The same, in each of several streams."""

_CPU_BOX = {"unroll": (2, 1, 4), "strip": (4096, 1024, 2048, 8192)}

_CPU: Mapping[str, Space] = {
    "box": {"tall": _CPU_BOX, "low": _CPU_BOX},
    "elementwise": {"dense": {"unroll": (4, 2, 1), "prefetch": (0, 1024, 4096)}, "strided": {}},
    "line": {
        "line rows": {"unroll": (2, 1, 4), "prefetch": (0, 1024, 4096)},
        "line columns": {"unroll": (2, 1, 4), "rows_ahead": (16, 8, 32, 0)},
        "kept rows": {"unroll": (2, 1, 4), "prefetch": (4096, 0, 1024)},
        "interleaved": {"unroll": (2, 1, 4)},
        "radix": {"prefetch": _PREFETCH},
    },
    "median": {"short": {"unroll": (1, 2), "prefetch": _PREFETCH}, "sliding": {"unroll": (1, 2)}},
    "reduction": {
        "short": {"unroll": (1, 2), "prefetch": _PREFETCH},
        "many rows": {"unroll": (4, 8), "prefetch": _NEAR},
        "rows": {"unroll": _UNROLL, "prefetch": _NEAR},
        "columns": {
            "unroll": (2, 1),
            "run": (8, 4, 16, 32),
            "strip": (4096, 1024, 16384),
            "prefetch": (0, 256, 512),
        },
        "channels": {"unroll": (1, 2), "run": (32, 16, 64), "prefetch": _NEAR},
        "direct": {},
    },
    "histogram": {
        "whole": {"copies": (4, 2, 8), "prefetch": _PREFETCH},
        "channels": {"copies": (4, 1, 2), "prefetch": _PREFETCH},
        "scattered": {},
    },
    "scan": {
        "direct": {},
        "rows": {"unroll": (1, 2), "prefetch": _PREFETCH},
        "columns": {"unroll": (2, 1, 4), "strip": (4096, 1024, 16384)},
    },
    "window": {
        "short": {},
        "rows": {"unroll": (2, 1, 4), "tile": (16384, 8192, 32768), "prefetch": _PREFETCH},
        "columns": {
            "unroll": (2, 1, 4),
            "tile": (131072, 65536, 262144),
            "strip": (512, 256, 1024, 2048),
        },
    },
}


def space(kind: str, family: str) -> Space:
    """The choices for each parameter of each regime."""
    return (_CPU if kind == "cpu" else _GPU)[family]


def settings(kind: str, family: str, tuned: Settings) -> dict[str, dict[str, int]]:
    """The defaults, overridden by `tuned`. Other families' regimes in it are passed over."""
    return {
        regime: {name: choices[0] for name, choices in declared.items()}
        | dict(tuned.get(regime, {}))
        for regime, declared in space(kind, family).items()
    }
