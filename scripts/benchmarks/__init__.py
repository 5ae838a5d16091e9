"""The parts of scripts/benchmark.py."""

import os

# Before NumPy loads. A peer's small solves are to stay on the thread that is timed.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
