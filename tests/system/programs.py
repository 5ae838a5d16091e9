"""Small programs that several tests run in a sandbox."""

import numpy as np

import tvmkern as tk


def add():
    """Prints the module's file."""
    x = np.arange(1000).astype(np.uint8)
    assert np.array_equal(tk.saturating_add(x, x), np.minimum(2 * x.astype(int), 255))
    print(tk.explain(tk.saturating_add, x, x).module)


def fail_to_add():
    """Prints the error."""
    try:
        tk.saturating_add(np.uint8([1]), np.uint8([2]))
    except (tk.BundleError, tk.KernelNotBuiltError) as error:
        print(f"{type(error).__name__}: {error}")
