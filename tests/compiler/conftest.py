"""The compiler in a process of its own, as it is in use, and every backend to run its modules."""

import functools
import importlib
import importlib.util
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest

from tests.metal import conftest as metal
from tvmkern.runtime import devices
from tvmkern.store.module import Module

driver, standin = metal.driver, metal.backend


def _call(file, function, *arguments):
    sys.modules["torch"] = None  # TVM would import it, slowly
    return getattr(importlib.import_module(f"{__package__}.{file}"), function)(*arguments)


@pytest.fixture(scope="session")
def with_tvm():
    """`with_tvm(file, function, *arguments)` calls a function of a file here that imports TVM."""
    if importlib.util.find_spec("tvm") is None:
        pytest.skip("TVM is not installed")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        yield lambda *call: process.submit(_call, *call).result()


@pytest.fixture(scope="session")
def build(with_tvm):
    """The module for a graph, or for a function of expressions.py by its name."""

    @functools.cache
    def module(what, target, templates=True, regime=None, **parameters):
        tuned = {regime: parameters} if regime else {}
        return Module.decode(with_tvm("expressions", "compiled", what, target, tuned, templates))

    return module


@pytest.fixture(scope="session")
def cpu():
    return devices.resolve("cpu")


@pytest.fixture
def backend(device):
    return devices.resolve(str(device))
