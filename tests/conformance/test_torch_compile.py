"""Built-ins and users' kernels inside `torch.compile`, against the same function run eagerly."""

from typing import NamedTuple

import numpy as np
import pytest

import tvmkern as tk

from .test_torch import tensor, torch

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture
def spectra_of(device):
    torch.compiler.reset()
    random = np.random.default_rng(0)
    return lambda *shape: tensor(random.random(shape, np.float32), device)


def compiled(function, backend="aot_eager", **options):
    return torch.compile(function, fullgraph=True, backend=backend, **options)


class Band(NamedTuple):
    area: object
    peaks: object


@tk.kernel
def band(y, shift, low, high):
    return Band((y * shift)[low:high].sum(), y[low:high] - y.min())


def test_built_ins_between_pytorchs_own_operations(spectra_of):
    def model(x):
        peaks = tk.white_tophat(x * 2, 9)
        low, high = tk.minmax(x=peaks.T, axis=0, keepdims=True)
        return torch.sin(peaks) / (high - low).T, tk.argmax(peaks, -1) + 1, tk.cumsum(x)

    x = spectra_of(7, 50)
    torch.testing.assert_close(compiled(model)(x), model(x))


@pytest.mark.full
def test_inductor(spectra_of):
    def model(x):
        return tk.opening(x.T + 1, 9, axis=0) * 2

    x = spectra_of(7, 50)
    torch.testing.assert_close(compiled(model, "inductor")(x), model(x))


def test_a_users_kernel_with_a_named_result(spectra_of):
    def model(x, shift):
        found = band(x + 1, shift, 10, high=20)
        return found.area[:, None] * found.peaks

    x, shift = spectra_of(7, 50), spectra_of(50)
    wanted = ((x + 1) * shift)[:, 10:20].sum(1, True) * (x[:, 10:20] - x.amin(1, True))
    torch.testing.assert_close(compiled(model)(x, shift), wanted)


def test_any_number_of_spectra_takes_one_graph(spectra_of):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    def model(x, shift):
        area = band(x, shift, 10, 20).area
        return tk.opening(x, 9) * area[:, None], tk.cumsum(x) + x.ravel(), tk.sum(x, 0) * shift

    fast, shift = compiled(model, backend, dynamic=True), spectra_of(50)
    for count in (7, 12, 33):
        x = spectra_of(count, 50)
        torch.testing.assert_close(fast(x, shift), model(x, shift))
    assert len(graphs) == 1
    x, shift = spectra_of(5, 15), spectra_of(15)  # the band is cut short
    torch.testing.assert_close(fast(x, shift), model(x, shift))


def test_a_new_option_is_a_new_graph(spectra_of):
    x, fast = spectra_of(7, 50), compiled(lambda x, window: tk.opening(x, window))
    for window in (3, 9, 21):
        torch.testing.assert_close(fast(x, window), tk.opening(x, window))


def test_statistics_and_counts(spectra_of):
    def model(x):
        found = tk.stats(x, axis=1)
        return found.range * found.count, tk.bincount((x * 9).to(torch.uint8)).flip(0)

    fast = compiled(model)
    for x in (spectra_of(7, 50), spectra_of(7, 20), spectra_of(7, 30)):
        torch.testing.assert_close(fast(x), model(x))


def test_out(spectra_of):
    x, out = spectra_of(7, 50), spectra_of(7, 50)
    compiled(lambda x, out: tk.opening(x, 9, out=out))(x, out)
    torch.testing.assert_close(out, tk.opening(x, 9))


def test_errors_keep_their_words(spectra_of):
    x = spectra_of(7, 50)
    with pytest.raises(Exception, match="window must be"):
        compiled(lambda x: tk.opening(x, 0))(x)
    x[2, 3] = np.nan
    with pytest.raises(ValueError, match=r"nan at index \(2, 3\)"):
        compiled(lambda x: tk.opening(x, 9))(x)


@pytest.mark.parametrize("wrap", [lambda function: function, compiled], ids=["eager", "compiled"])
def test_a_parameter_is_taken_only_without_gradients(spectra_of, wrap):
    x, total = spectra_of(7, 50).requires_grad_(), wrap(lambda x: tk.sum(x, 1))
    with torch.no_grad():
        found = total(x)
        torch.testing.assert_close(found, x.sum(1))
    assert not found.requires_grad
    with pytest.raises(Exception, match="requires grad"):
        total(x)
