"""A whole operation is one tensor expression, though the planner runs it as several kernels."""

import numpy as np
import pytest
from scipy import ndimage

import tvmkern as tk
from tvmkern.language.definition import ArrayType
from tvmkern.operations.operation import definition_of
from tvmkern.planning.fusion import Group, kernel_of

from .launch import check

BOX = (1, 7, 1)


def _mor(x):
    opened = ndimage.grey_opening(x, BOX)
    high, low = ndimage.grey_dilation(opened, BOX), ndimage.grey_erosion(opened, BOX)
    return np.minimum(opened, (high + low) / 2)


REFERENCES = {"white_tophat": lambda x: ndimage.white_tophat(x, BOX), "mor_baseline": _mor}


@pytest.mark.parametrize("name", REFERENCES)
def test_in_one_module(build, backend, name):
    x = np.random.default_rng(0).random((2, 90, 5), np.float32)
    arrays = {"x": ArrayType(x.shape, "float32")}
    trace = definition_of(getattr(tk, name)).trace(arrays, {"window": 7, "axis": 1})
    kernel, _, scalars, *_ = kernel_of(Group.of(trace.outputs, trace.inputs), axis=-2)
    module = build(kernel.graph, backend.targets[0])
    check(backend, module, [x], [REFERENCES[name](x)], scalars)
