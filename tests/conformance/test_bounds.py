"""No kernel touches memory beyond its operands."""

import ctypes
import mmap
import sys

import numpy as np
import pytest

import tvmkern as tk
from tests import reference

from .calls import FAMILIES, FEATURED, calls
from .harness import assert_all_match, host, lacking, only_on, put
from .samples import SEVERAL_RESULTS


def forbid(address, size):
    if sys.platform == "win32":  # 1 is PAGE_NOACCESS
        before = ctypes.byref(ctypes.c_uint32())
        assert ctypes.windll.kernel32.VirtualProtect(address, size, 1, before)
    else:
        assert ctypes.CDLL(None).mprotect(address, size, 0) == 0


def against_a_guard_page(x, at_end):
    """A copy that starts just after, or ends just before, a page that kills whoever touches it."""
    if not isinstance(x, np.ndarray):
        return x
    page = mmap.PAGESIZE
    room = -(-x.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for guard in (0, page + room):
        forbid(ctypes.c_void_p(memory.ctypes.data + guard), ctypes.c_size_t(page))
    order = "C" if x.flags.c_contiguous else "F"
    copy = np.ndarray(x.shape, x.dtype, memory, page + at_end * (room - x.nbytes), order=order)
    copy[...] = x
    return copy


@pytest.mark.parametrize(
    ("name", "dtype"), [*FEATURED, ("minmax", "float16"), ("closing", "int64")]
)
def test_between_guard_pages(device, name, dtype):
    only_on(device, "cpu")
    cases = FAMILIES[name].cases
    for args, kwargs in calls(name, dtype, cases.regimes + cases.edges + cases.long[:2]):
        wanted = reference.expected(name, *args, **kwargs)
        blank = np.zeros(wanted[0].value.shape, wanted[0].dtype)
        for at_end in (False, True):
            out = {} if name in SEVERAL_RESULTS else {"out": against_a_guard_page(blank, at_end)}
            operands = [against_a_guard_page(x, at_end) for x in args]
            assert_all_match(getattr(tk, name)(*operands, **kwargs, **out), wanted)


@pytest.mark.parametrize(("name", "dtype"), [p for p in FEATURED if p[0] not in SEVERAL_RESULTS])
def test_the_neighbours_of_out_are_untouched(device, name, dtype):
    for args, kwargs in calls(name, dtype, FAMILIES[name].cases.regimes):
        (wanted,) = reference.expected(name, *args, **kwargs)
        assert not lacking(device, wanted)
        for margin in (64, 65):
            memory = put(np.full(wanted.value.size + 2 * margin, 99, wanted.dtype), device)
            out = memory[margin:-margin].reshape(wanted.value.shape)
            getattr(tk, name)(*(put(x, device) for x in args), **kwargs, out=out)
            assert_all_match(out, [wanted])
            assert (np.delete(host(memory), np.s_[margin:-margin]) == 99).all()
