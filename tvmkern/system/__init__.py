"""All that differs between operating systems. `posix.py` and `windows.py` define the same names."""

import sys

if sys.platform == "win32":
    from .windows import *  # noqa: F403
else:
    from .posix import *  # noqa: F403
