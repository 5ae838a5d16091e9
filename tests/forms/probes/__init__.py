"""Code that imports TVM, so runs in a process of its own: `python -m tests.forms.probes`."""

import sys

sys.modules["torch"] = None  # or TVM would import it
