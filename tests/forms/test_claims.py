"""A template claims every primitive of its family, and nothing that it would get wrong."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from .graphs import FUSED, UNFIT

PLAIN = {
    "a plain sum": "reduction",
    "a plain argmax": "reduction",
    "a plain scan": "scan",
    "a plain window": "window",
    "a plain count": "histogram",
}
BROKEN_RULES = {
    "squared differences": "x is read at the expected place",
    "runs of 256": "at least 4096 elements",
    "an input named y": "named x",
    "other names for the sizes": "(outer, n, inner)",
    "a term that uses n": "no use of n",
    "a term that is floored": "no FloorDiv",
    "a term that calls exp": "no exp",
    "a sum of offsets": "offset is not read here",
    "three passes": "run is not read here",
    "a rerun outside its guard": "rerun is not read here",
    "a combiner that keeps the last": "commutes",
    "a sum from one": "has its identity",
    "the last maximum of a run": "its least offset",
    "the last maximum of all": "on a tie the earlier",
    "the least of the runs' maxima": "the more extreme pair",
    "the first that is not the maximum": "equal the extreme",
    "an argmax that loses its NaN": "equal the extreme",
    "an argmax that skips NaN in runs only": "the more extreme pair",
    "a prefix with another combiner": "the same reduction",
    "a prefix of other terms": "the same reduction",
    "a scan plus its element": "x is not read here",
    "a scan of bytes in bytes": "at least 32 bits",
    "a trailing window": "'radius'",
    "a lopsided window": "centred",
    "a radius of another name": "'radius'",
    "terms weighted by place": "no use of j",
    "a window as the result": "the one result is out",
    "a map tagged as a window": "reduces one axis",
    "two sums in a chain": "only extremes are chained",
    "three windows": "one or two windows",
    "a sum in bytes": "narrow terms",
    "a check that zero fails": "passes a zero",
    "gaps of another meaning": "the first window leaves out",
    "bins out of range": "in range",
    "negative bins": "in range",
}


@pytest.fixture(scope="module")
def found():
    if not find_spec("tvm"):
        pytest.skip("TVM is not installed")
    command = [sys.executable, "-m", "tests.forms.probes"]
    root = Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_every_primitive_is_claimed_by_its_family(found):
    assert {family for family, _ in found["primitives"].values()} == {
        *PLAIN.values(),
        "median",
        "box",
    }
    assert {name: pair for name, pair in found["primitives"].items() if pair[0] != pair[1]} == {}


def test_graphs_are_claimed_only_where_they_fit(found):
    assert found["graphs"] == dict.fromkeys(FUSED, "reduction") | dict.fromkeys(UNFIT)


def test_no_wrong_index_extent_or_shape_is_claimed(found):
    for name, each in found["mutants"].items():
        assert each["unchanged"], name
        assert len(each["mutants"]) >= 30, name
        assert [change for change, family in each["mutants"] if family] == [], name


def test_the_plain_forms_written_by_hand_are_claimed(found):
    assert found["refusals"].keys() == {*PLAIN, *BROKEN_RULES}
    assert {name: found["refusals"][name][0] for name in PLAIN} == PLAIN


@pytest.mark.parametrize(("name", "rule"), BROKEN_RULES.items())
def test_a_near_miss_is_refused_for_its_own_fault(found, name, rule):
    family, refusal = found["refusals"][name]
    assert family is None
    assert rule in refusal


def test_short_cuts_follow_from_the_combiner_and_not_from_its_traits(found):
    assert found["short cuts"] == {
        "narrows a + b": True,
        "narrows a + b + ab": False,
        "repeats in a maximum": True,
        "repeats in a sum said to be idempotent": False,
        "repeats in a maximum that reruns a sum": False,
        "searches in an argmax": True,
        "searches in a sum said to select": False,
        "skips a sparse sum": True,
        "skips a sparse sum with a dense error": False,
        "overlaps a minimum": True,
        "overlaps a sum said to be idempotent": False,
        "packs a minimum": True,
        "packs a minimum of other terms": False,
        "packs a minimum that is inverted": False,
        "packs a minimum with a check": False,
    }


def test_a_stage_is_inlined_at_the_indices_that_it_is_read_at(found):
    def stage(i):
        return 10 * i + i * i

    assert found["inlining"] == {
        "a difference": stage(4) - stage(3),
        "through two stages": stage(9 - 4),
        "a floored index": stage(11 // 4) + 11 % 4,
        "floored data": "schedules cannot restage a FloorDiv node",
        "no index": "nothing supplies the loop variable j",
        "a reduction": "nothing supplies the reduction sums",
        "another input": "nothing supplies the input other",
    }


def test_tvm_still_needs_unsigned_arithmetic_widened(found):
    """When this fails, `CpuDialect.wrapping` can go."""
    assert found["said not to wrap"]
