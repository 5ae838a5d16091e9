"""Shapes that reach every regime of every schedule, and lie on both sides of its tile edges."""

import zlib
from typing import NamedTuple

from .harness import is_emulated, is_gpu


def around(*edges):
    return [edge + step for edge in edges for step in (-1, 0, 1)]


class Cases(NamedTuple):
    """Each case is a shape, followed by what its family's test needs."""

    regimes: list
    """Small ones that between them reach each regime on each target."""
    edges: list
    long: list
    """Slices that are cut into parts, or shared between threads."""
    featured: set
    """The (operation, dtype) pairs that get every case on every device."""

    def on(self, device, name, dtype):
        """A GPU takes the whole product. On an emulated one most pairs take one regime each."""
        if is_gpu(device) or (name, dtype) in self.featured:
            if is_emulated(device):
                return self.regimes + self.edges[::2] + self.long[:2]
            return self.regimes + self.edges + self.long
        if is_emulated(device):
            turn = zlib.crc32(f"{name} {dtype}".encode())
            return [self.regimes[turn % len(self.regimes)]]
        return self.regimes + self.long[:1]


# (shape, axis)
REDUCTIONS = Cases(
    regimes=[
        ((70, 2), 1),
        ((1030, 3), 1),
        ((67, 4), 1),
        ((250, 37), 1),
        ((5, 7, 3), 1),
        ((5, 7, 9), 1),
        ((30, 3, 7), (0, 2)),
        ((4500,), None),
        ((1100, 70), 1),
        ((1101, 300), 1),
        ((1100, 3), 0),
        ((70, 136), 0),
        ((2, 70, 301), 1),
        ((3, 5, 150), (0, 2)),
        ((70, 1001), 1, 2),
        ((3701, 19), None, 1, 5),
    ],
    edges=[
        *(((n,), None) for n in (1, 2, *around(4, 8, 16, 32, 64, 128, 1024, 2048, 4096, 16384))),
        *(((rows, 3), 1) for rows in around(64, 1024, 4096)),
        *(((1100, n), 1) for n in (1, 5, 9, *around(16, 32, 64))),
        *(((rows, 37), 1) for rows in around(110, 220)),
        *(((5, n), 1) for n in around(256, 4096)),
        *(((rows, 130), 1) for rows in range(7, 14)),
        *(((9, n), 1) for n in around(32, 512, 1024, 2048, 16384)),
        *(((n, 3), 0) for n in around(64, 128, 256, 512, 2720)),
        *(((530, width), 0) for width in (2, 4, 5, 12, *around(8, 16, 32, 64))),
        *(((n, 72), 0) for n in (1, *around(8, 64, 128))),
        *(((9, width), 0) for width in (4092, 4100, *around(128, 1024, 4096))),
        ((3, 4, 600, 3), (0, 2)),
        ((3, 2, 35, 68), (0, 2)),
        ((4, 1100, 9), (0, 2)),
        ((3, 4, 5, 2), (0, 2)),
        *(((150, 2, n), (0, 2)) for n in (2, *around(8, 64, 128))),
        *(((40, rows, 19), (0, 2)) for rows in around(4, 128)),
        *(((entries, 3, 33), (0, 2)) for entries in around(16, 256)),
        *(((70_000 // n, n), 1, 3) for n in (2, *around(8, 256))),
        ((2, 70_001), 1, 2),
        ((3, 4, 5, 6, 7), (0, 2, 4)),
        ((2, 601, 3), 1),
        ((6, 7), ()),
    ],
    long=[
        ((140_001,), None),
        ((50_001, 3), 0),
        *(((n,), None) for n in around(32768, 131072)),
        ((3, 270_001), 1),
        ((600, 1100), 1),
        ((4100, 132), 0),
        ((2, 2100, 131), 1),
        ((9000, 2, 33), (0, 2)),
        ((3, 2, 140_001), (0, 2)),
        ((30_000, 2, 3, 3), (0, 2)),
    ],
    featured={("sum", "uint8"), ("argmax", "float32"), ("nanvar", "float32"), ("stats", "float32")},
)

# (shape, axis)
SCANS = Cases(
    regimes=[
        ((300, 3), 1),
        ((9000,), None),
        ((600, 50), 1),
        ((2200, 260), 1),
        ((300, 3), 0),
        ((2, 130, 67), 1),
        ((130, 35), 0),
        ((3, 70_001), 0),
    ],
    edges=[
        *(((n,), None) for n in (1, 2, *around(5, 8, 15, 32, 256, 480, 512, 3840, 7680))),
        *(((600, n), 1) for n in around(5, 15, 30, 256)),
        *(((rows, 4), 1) for rows in around(256)),
        *(((rows, n), 1) for n in (36, 37) for rows in around(55, 110, 220)),
        *(((300, width), 0) for width in (259, 515)),
        *(((n, 35), 0) for n in (1, *around(5, 64, 120, 240))),
        *(((70, width), 0) for width in (2, *around(8, 16, 32, 256))),
        *(((7, width), 0) for width in around(4096)),
        ((3, 1920, 2), 1),
        *(((7, 700, channels), 1) for channels in (3, 5, 7, 11)),
        *(((n, 4300), 0) for n in around(16, 128)),
        ((4, 5, 6), None),
    ],
    long=[
        ((300_001,), None),
        ((20_001, 3), 0),
        ((3, 100_001), 1),
        ((2100, 260), 0),
        ((2200, 961), 1),
        ((300, 4300), 0),
        ((2, 270, 2200), 1),
    ],
    featured={("cumsum", "uint8"), ("cumsum", "float32")},
)

# (shape, axis, window), and any layout
WINDOWS = Cases(
    regimes=[
        ((300, 4), 1, 3),
        ((300, 3), 1, 3),
        ((60, 9), 1, 3),
        ((250, 37), 1, 25),
        ((3, 7500), 1, 31),
        ((3, 4501), 1, 31, "shifted"),
        ((5, 700), 1, 5),
        ((5, 300, 3), 1, 13),
        ((4, 1015), 1, 101),
        ((8, 901, 3), 1, 25),
        ((301, 3), 0, 9),
        ((2, 70, 290), 1, 17),
        ((2, 400, 120), 1, 15),
        ((2, 400, 125), 1, 25),
        ((2, 330, 131), 1, 25),
        ((800, 32), 0, 201),
        ((9000,), 0, 2001),
        ((2, 1300), 1, 23),
        ((5001,), 0, 1201, "shifted"),
        ((3001, 3), 0, 1201, "shifted"),
        ((30_000,), 0, 12_001),
    ],
    edges=[
        *(((3, 200), 1, w) for w in (*range(1, 12), 15, 16, 19, 21, 29, 33, 63, 65, 79, 81)),
        *(((2, 200), 1, w) for w in (199, 200, 201, 397, 399, 401, 10**12)),
        *(((2, 9000), 1, w) for w in (181, 195, 197, 319, 321, 383, 387, 767, 771, 1281, 3001)),
        *(((2, n), 1, 5) for n in (1, 2, *around(5, 16, 32, 64, 128, 256, 3832, 3836))),
        *(((n,), 0, 31) for n in around(3780, 3810, 4096, 8072, 8132, 16384)),
        *(((40, width), 0, 7) for width in (2, *around(16, 32, 64, 128, 256, 512))),
        *(((n, 70), 0, 7) for n in (1, *around(228, 234, 480))),
        *(((700, 20), 0, w) for w in (79, 83, 159, 163, 501, 10**12)),
        *(((20_000,), 0, w) for w in (2943, 2947, 4709, 4713, 5887, 5891, 9419, 9423)),
        # Rows that are joined end to end, and arrays that end within a quad.
        *(((300, n), 1, w) for n in (14, 15, 16, 41) for w in (1, 3, 17, 29, 81)),
        *(((rows, 1015), 1, 25) for rows in (1, 2, 3, 5, 11)),
        *(((rows, 301, 3), 1, 7) for rows in (1, 2, 3)),
        *(((n,), 0, 9) for n in (257, 1026, 9003)),
        *(((n,), 0, 31, "shifted") for n in around(3765, 3795, 70_000)),
        # Rows of whole quads, and columns of whole words.
        *(((6, 600), 1, w) for w in (*range(1, 29, 2), 45, 47, 49, 599, 1199)),
        *(((9, n), 1, 31) for n in (252, 256, 672, 676, 704, 708, 5824, 5828, 5856, 5860)),
        *(((5, 2400, channels), 1, w) for channels in (2, 3, 4, 5, 6, 7) for w in (3, 35)),
        *(((4, n), 1, 31) for n in (257, 258, 259, *range(573, 580), *range(2369, 2374))),
        *(((4, 331, channels), 1, 9) for channels in (2, 3, 5, 6, 7)),
        *(((rows, 4), 1, w) for rows in around(1024) for w in (1, 5, 7)),
        *(((380, 64), 0, w) for w in (1, 3, 7, 9, 15, 21, 23, 25, 45, 47, 49, 91, 93, 95)),
        *(((n, 64), 0, 31) for n in around(308, 338, 676)),
        *(((200, width), 0, 9) for width in (12, 48, 52, 60, 68, 1028, 4100)),
        *(((2, 1500, 32), 1, w) for w in (301, 517, 519, 1035, 1037)),
        # Columns of narrow integers that are not whole words.
        *(((300, width), 0, 9) for width in (63, 65, 127, 129, 130, 255, 257, 1015)),
        *(((n, 128), 0, 31, "shifted") for n in around(244, 274)),
        *(((2, 500, 133), 1, w) for w in (1, 3, 19, 21, 91, 93, 183, 185)),
    ],
    long=[
        ((30_000, 2), 0, 10_001),
        ((2, 40_000), 1, 10**12),
        ((200_001,), 0, 65_537),
        ((150, 1020), 1, 101),
        ((1500, 300), 0, 301),
        ((12_000, 70), 0, 11_001),
    ],
    featured={("moving_min", "uint8"), ("opening", "float32"), ("moving_mean", "float32")},
)

# (shape, axis, bins)
HISTOGRAMS = Cases(
    regimes=[((5000,), None, 100), ((1500, 3), 0, 17), ((9, 40), 1, 120), ((20, 70), 0, 5)],
    edges=[
        *(((n,), None, 7) for n in (1, *around(8, 16, 32, 256, 1024, 2048, 8192, 32768))),
        *(((1100, width), 0, 9) for width in (2, 4, 7, *around(32, 64))),
        *(((70_000,), None, bins) for bins in (1, 256, *around(8191, 16383))),
        ((3, 1501), 1, 50),
        ((2, 1201, 3), 1, 20),
        ((3, 4, 500), (0, 2), 20),
    ],
    long=[((300_001,), None, 100), ((100_001, 3), 0, 100), ((300_001,), None, 100_000)],
    featured={("bincount", "uint8"), ("histogram", "float32")},
)

# (shape, the shape of an operand in Fortran's order)
ARITHMETIC = Cases(
    regimes=[((9001,), (9001,)), ((30, 7), (30, 1)), ((5, 1040), (1040,)), ((9, 300), (9, 300))],
    edges=[
        *(((n,), (n,)) for n in (1, 2, *around(4, 16, 64, 512, 2048, 4096, 8192, 32768))),
        *(((3, n), (3, 1)) for n in (1040, *around(128, 256, 1024))),
        ((2, 1, 3, 1, 2, 1), (3, 1, 2, 1, 5)),
        ((4, 1, 3), (5, 1)),
        ((50,), ()),
        ((), ()),
    ],
    long=[((140_001,), (140_001,)), ((1100, 1001), (1001,))],
    featured={("saturating_add", "uint8"), ("saturating_sub", "int32")},
)
