"""Captured values, notebooks and pickles."""

import pickle
import subprocess
import sys
from dataclasses import dataclass

import cloudpickle
import numpy as np
import pytest

import tvmkern as tk

X = np.float32([[1, 5, 2], [7, 3, 4]])
CELL = """
def helper(y):
    return y * GAIN

@tk.kernel
def f(y):
    return helper(y) {operator} SHIFT[np.argmax(y)]
"""


def plain_total(y):
    return y.sum()


@tk.kernel
def highest(y):
    return y.max()


def notebook():
    shift = np.float32([10, 20, 30])
    return {"__name__": "__main__", "np": np, "tk": tk, "GAIN": 2, "SHIFT": shift}


def test_an_edited_cell_meets_no_stale_module():
    cell = notebook()
    exec(CELL.format(operator="+"), cell)
    assert cell["f"](X).tolist() == [[22, 30, 24], [24, 16, 18]]
    exec(CELL.format(operator="-"), cell)
    assert cell["f"](X).tolist() == [[-18, -10, -16], [4, -4, -2]]


def test_captured_values_are_read_at_the_first_trace():
    cell = notebook()
    exec(CELL.format(operator="+"), cell)
    cell["GAIN"] = 1
    assert cell["f"](X).tolist() == [[21, 25, 22], [17, 13, 14]]
    cell["GAIN"], cell["SHIFT"][:] = 2, 0
    assert cell["f"](X[:1]).tolist() == [[21, 25, 22]]
    assert tk.kernel(cell["f"].__wrapped__)(X[:1]).tolist() == [[2, 10, 4]]


def test_closures_defaults_and_settings_are_read_once_too():
    @dataclass
    class Settings:
        offset: float

    gain, settings, more, weights = 2, Settings(1), {"offset": 10}, [1, 2, 3]

    @tk.kernel
    def f(y, w=weights):
        return (y * gain + settings.offset + more["offset"]) * w

    first = f(X)
    gain = settings.offset = more["offset"] = weights[0] = 0
    np.testing.assert_array_equal(f(X[:1]), first[:1])


def test_a_method_reads_its_objects_attributes_once():
    class Calibration:
        def __init__(self):
            self.shift = np.float32([10, 20, 30])

        def position(self, y):
            return np.concatenate([self.shift, self.shift])[np.argmax(y)]

    calibration = Calibration()
    position = tk.kernel(calibration.position)
    assert position(X).tolist() == [20, 10]
    calibration.shift = None
    assert position(X[:1]).tolist() == [20]


def test_a_failed_trace_keeps_nothing():
    cell = notebook()
    exec(CELL.format(operator="+"), cell)
    gain = cell.pop("GAIN")
    with pytest.raises(NameError):
        cell["f"](X)
    cell["GAIN"] = gain
    assert cell["f"](X)[0, 0] == 22


def test_an_importable_kernel_pickles_by_reference():
    for pickler in (pickle, cloudpickle):
        assert pickle.loads(pickler.dumps(highest)) is highest
        assert pickle.loads(pickler.dumps(tk.kernel(plain_total)))(X).tolist() == [8, 14]


def test_a_lambda_and_a_cell_pickle_by_value():
    cell = notebook()
    exec(CELL.format(operator="+"), cell)
    for kernel in (cell["f"], tk.kernel(lambda y: y - highest(y))):
        wanted = kernel(X)
        np.testing.assert_array_equal(pickle.loads(cloudpickle.dumps(kernel))(X), wanted)


def test_a_scripts_kernel_pickles_as_its_functions_do():
    script = """
import pickle, sys, cloudpickle, tvmkern as tk
@tk.kernel
def doubled(y, gain=2):
    return y * gain
assert pickle.loads(pickle.dumps(doubled)) is doubled
sys.stdout.buffer.write(cloudpickle.dumps(doubled))
"""
    sent = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    doubled = pickle.loads(sent)
    assert doubled.__qualname__ == "doubled"
    np.testing.assert_array_equal(doubled(X), X * 2)
