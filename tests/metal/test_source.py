"""The generated source keeps to Metal's rules, and the stand-in notices when it does not."""

import re

import pytest

from tvmkern.language.kernel import Kernel
from tvmkern.schedules.parameters import space
from tvmkern.store.builder import build_all
from tvmkern.store.cache import Spec
from tvmkern.store.targets import Target

from .standin import MAX_THREADS, Function, as_cpp, compiler, parse

WIDEST = [
    Kernel("stats", "float16", "float16"),
    Kernel("cumsum", "int64", "int64"),
    Kernel("closing", "int64", "int64"),
    Kernel("bincount", "uint64", "int64"),
    Kernel("convert", "bfloat16", "uint64"),
]


@pytest.mark.parametrize("kernel", WIDEST, ids=str)
@pytest.mark.full
def test_the_largest_parameters_stay_within_the_limits(driver, tmp_path, kernel):
    sizes = ("threads", "items", "counters", "vector", "width")
    largest = {
        regime: {name: max(choices) for name, choices in declared.items() if name in sizes}
        for regime, declared in space("metal", kernel.family).items()
    }
    spec = Spec(kernel, Target.parse("metal"), largest, {})
    build_all([spec], 1)
    module = spec.cached()
    assert max(entry["threads"] for entry in module.entries.values()) <= MAX_THREADS
    entries = parse(module.code)
    assert entries.keys() == module.entries.keys()
    for entry, (source, *counts) in entries.items():
        assert re.search(r"math_mode\(safe\).*#include", source, re.DOTALL)
        (tmp_path / f"{entry}.cc").write_text(as_cpp(entry, source, *counts))
    compiler("-fsyntax-only", *tmp_path.iterdir())


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("if (member) threadgroup_barrier(mem_flags::mem_threadgroup);", "disagree"),
        ("threadgroup uint a[3];\n  a[member] = 0;", "outside its array"),
        ("threadgroup uint a[8193];", "too much threadgroup memory"),
        ("threadgroup uint a[1];\n  device uint* p = a;", "invalid conversion"),
        ("*(device uint*)((device char*)&arg + 1) = 0;", "misaligned"),
        ("double x;", "poisoned"),
        ("ulong x = 1ULL;", "long long"),
        ("as_type<float>(arg.n);", "one size"),
    ],
)
def test_the_stand_in_refuses(driver, body, complaint):
    source = (
        "#include <metal_stdlib>\nusing namespace metal;\nstruct k_args_t { long n; };\n"
        "kernel void k(constant k_args_t& arg [[ buffer(0) ]], uint group, uint member) {\n"
        f"  {body}\n}}\n"
    )
    with pytest.raises(RuntimeError, match=complaint):
        Function(driver, "k", source, 0, 1)(7, 1, 4)
