"""PyTorch's tensors, and bfloat16, which only they bring."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tvmkern as tk
from tests import reference

from . import data
from .calls import FAMILIES, PAIRS, calls
from .harness import assert_all_match, assert_matches, is_emulated, only_on, results
from .samples import SAMPLES, WITH_OUT, sample

torch = pytest.importorskip("torch")


def tensor(x, device):
    only_on(device, "cpu", "cuda")
    return torch.from_numpy(x).to(str(device))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_tensor_gives_tensors(device, name):
    def read(found):
        assert (type(found), str(found.device)) == (torch.Tensor, str(device))
        return found.cpu().numpy()

    views = (lambda x: x, lambda x: x.swapaxes(0, 2), lambda x: x[1:, ::2, 3:])
    for seed, view in product((0, 1), views):  # the second round may take cached plans
        x, args, kwargs = sample(name, seed)
        found = getattr(tk, name)(view(tensor(x, device)), *args, **kwargs)
        wanted = reference.expected(name, view(x), *args, **kwargs)
        for each, expectation in zip(results(found, read), wanted, strict=True):
            assert_matches(each, expectation)


@pytest.mark.parametrize("name", WITH_OUT)
def test_a_tensor_as_out(device, name):
    x, args, kwargs = sample(name)
    (wanted,) = reference.expected(name, x, *args, **kwargs)
    out = tensor(np.ones(wanted.value.shape, wanted.dtype), device)
    assert getattr(tk, name)(tensor(x, device), *args, **kwargs, out=out) is out
    assert_matches(out.cpu().numpy(), wanted)


def test_a_host_tensor_may_visit_a_gpu(device):
    only_on(device, "cuda", "vulkan", "metal")
    x = data.noise((3, 50), "float32")
    found = tk.max(torch.from_numpy(x), 1, device=device)
    assert type(found) is np.ndarray
    assert_array_equal(found, x.max(1))


def test_memory_is_shared_both_ways(device):
    x = tensor(data.noise((6, 8), "float32"), device)[1:, 2:]
    back = torch.from_dlpack(tk.asarray(x, device))
    assert (back.data_ptr(), back.stride(), back.device) == (x.data_ptr(), x.stride(), x.device)
    assert torch.equal(torch.from_dlpack(tk.asarray(x, device)[::-1]), x.flip(0))


def test_odd_tensors(device):
    x = data.noise((5,), "float32")
    plain = tensor(x, device)
    negated = torch.complex(plain, plain).conj().imag
    assert negated.is_neg()
    for odd, values in [
        (negated, -x),
        (plain.expand(3, 5), np.tile(x, (3, 1))),
        (plain[2], np.asarray(x[2])),
        (plain[:0], x[:0]),
    ]:
        assert_all_match(tk.sum(odd).cpu().numpy(), reference.expected("sum", values))
    with pytest.raises(ValueError, match="out"):
        tk.cumsum(plain, out=negated)
    assert tk.sum(plain, dtype=torch.float64).dtype == torch.float64


def test_a_misaligned_tensor(device):
    only_on(device, "cpu")
    x = torch.frombuffer(
        bytearray(b"\0" + np.float32([1, 2]).tobytes()), dtype=torch.float32, offset=1
    )
    assert tk.sum(x) == 3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.ones(3, requires_grad=True), "requires grad"),
        (lambda: torch.ones(3, dtype=torch.complex64), "complex64"),
        (lambda: torch.ones(3).to(torch.float8_e5m2), "float8_e5m2"),
        (lambda: torch.eye(3).to_sparse(), "sparse"),
    ],
)
def test_unsupported_tensors_are_named(device, make, message):
    assert tk.sum(tensor(np.ones(3, np.float32), device)) == 3
    with pytest.raises(TypeError, match=message):
        tk.sum(make().to(str(device)))


@pytest.mark.parametrize("wrap", [lambda x, device: x, tk.asarray], ids=["tensor", "tk"])
def test_autograd_learns_that_out_has_changed(device, wrap):
    weights, saved = (tensor(np.ones(4, np.float32), device) for _ in range(2))
    loss = (weights.requires_grad_() * saved).sum()
    tk.cumsum(saved, out=wrap(saved, device))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        x = torch.ones_like(saved)
        assert tk.cumsum(x, out=x).tolist() == [1, 2, 3, 4]


def _with_a_tangent(function, x):
    with torch.autograd.forward_ad.dual_level():
        return function(torch.autograd.forward_ad.make_dual(x, x))


def _make_fx(function, x):
    from torch.fx.experimental.proxy_tensor import make_fx

    return make_fx(function)(x)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (torch.jit.trace, "cannot be traced"),
        (_make_fx, "cannot be traced"),
        (_with_a_tangent, "forward gradient"),
        (lambda function, x: torch.vmap(function)(x), "no memory of its own"),
    ],
)
def test_a_transform_that_would_not_see_the_kernel_is_refused(device, transform, message):
    x = tensor(np.ones((3, 4), np.float32), device)
    assert tk.sum(x, -1).tolist() == [4] * 3  # a remembered call must be refused too
    with pytest.raises(TypeError, match=message):
        transform(lambda t: tk.sum(t, -1), x)


def as_bfloat16(wanted):
    """An expectation in float32, with the rounding to bfloat16 allowed for."""
    if wanted.dtype != np.float32:
        return wanted
    if wanted.tolerance is None:
        return wanted._replace(value=torch.tensor(wanted.value).bfloat16().float().numpy())
    return wanted._replace(tolerance=wanted.tolerance + np.nan_to_num(abs(wanted.value)) * 2.0**-8)


@pytest.mark.parametrize("name", [name for name, dtype in PAIRS if dtype == "float32"])
@pytest.mark.full
def test_bfloat16(device, name):
    if "float16" not in device.dtypes:
        with pytest.raises(TypeError, match="bfloat16"):
            tk.asarray(torch.ones(3, dtype=torch.bfloat16), device)
        return

    def read(found):
        found = torch.from_dlpack(found.to("cpu"))
        assert found.dtype != torch.float32 or name == "histogram"
        return (found.float() if found.dtype == torch.bfloat16 else found).numpy()

    cases = FAMILIES[name].cases
    chosen = cases.on(device, name, "bfloat16") if is_emulated(device) else cases.regimes
    for (x, *args), kwargs in calls(name, "float32", chosen):
        x = torch.from_numpy(x).bfloat16()
        found = results(getattr(tk, name)(tk.asarray(x, device), *args, **kwargs), read)
        wanted = reference.expected(name, x.float().numpy(), *args, **kwargs)
        for each, expectation in zip(found, wanted, strict=True):
            assert_matches(each, expectation if name == "histogram" else as_bfloat16(expectation))


def test_bfloat16_tensors_give_bfloat16_tensors(device):
    x = tensor(np.float32([1, 2, np.nan, 300]), device).bfloat16()
    found = tk.nanmax(x, initial=5)
    assert (found.dtype, found.item()) == (torch.bfloat16, 300)
    assert tk.nansum(x, dtype=torch.float32).item() == 303
    assert tk.histogram(x, 2)[0].tolist() == [2, 1]
    with pytest.raises(ValueError, match="nan at index 2"):
        tk.opening(x, 3)


def test_a_tensor_among_the_options_is_read_anew(device):
    x = tensor(np.float32([1, 2, 3]), device)
    on_host, mask = torch.tensor([0.0, 1, 0]), x > 0
    with torch.no_grad():
        for taps in (on_host, on_host.to(x.device, copy=True).requires_grad_()):
            for step in (1, 2, 3):
                taps[1], mask[:] = step, x >= step
                assert tk.correlate1d(x, taps).tolist() == (x * step).tolist()
                assert tk.sum(x, where=mask) == x[mask].sum()
