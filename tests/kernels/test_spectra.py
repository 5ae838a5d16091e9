"""What spectroscopists write, on measured spectra."""

import numpy as np
import pytest
from scipy import ndimage

import tvmkern as tk

from .harness import check, sample


@tk.kernel
def snv(y, shift):
    return (y - y.mean()) / y.std()


@tk.kernel
def centroid(y, shift):
    return (y * shift).sum() / y.sum()


@tk.kernel
def logsumexp(y, shift):
    top = y.max()
    return top + np.log(np.exp(y - top).sum())


@tk.kernel
def softmax(y, shift):
    weights = np.exp(y - y.max())
    return weights / weights.sum()


@tk.kernel
def running_maximum(y, shift):
    return np.maximum.accumulate(y)


@tk.kernel
def roughness(y, shift):
    return (np.diff(y) ** 2).sum()


@tk.kernel
def band_area(y, shift, low=180, high=230):
    return np.trapezoid(y[low:high], shift[low:high])


@tk.kernel
def moving_average(y, shift, a=0.1):
    return tk.recur(lambda s, v: s + a * (v - s), y[0], y)


@tk.kernel
def highest_peak(y, shift):
    return np.argmax(tk.white_tophat(y, 101))


@tk.kernel
def band(y, shift, low=180, high=230, window=101):
    peaks = tk.white_tophat(y, window)[low:high]
    return np.trapezoid(peaks, shift[low:high]), shift[low + np.argmax(peaks)]


def _peaks(y):
    return ndimage.white_tophat(y, 101, mode="nearest")


def _band(y, shift):
    peaks, shift = _peaks(y)[180:230], shift[180:230]
    return np.trapezoid(peaks, shift), shift[np.argmax(peaks)]


KERNELS = [snv, centroid, logsumexp, softmax, running_maximum, roughness, band_area]
KERNELS += [moving_average, highest_peak, band]
REFERENCES = {highest_peak: lambda y, shift: np.argmax(_peaks(y)), band: _band}
each_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.__name__)


def shift_for(x):
    return np.linspace(200, 1800, x.shape[-1], dtype=x.dtype)


@each_kernel
@pytest.mark.parametrize(
    "name", ["raman_linescan", "ftir_map", pytest.param("xrd_tio2", marks=pytest.mark.full)]
)
def test_on_measured_spectra(device, spectra, name, kernel):
    x = spectra[name]
    check(device, kernel, x, shift_for(x), reference=REFERENCES.get(kernel))
    columns = np.ascontiguousarray(x.T)
    check(device, kernel, columns, shift_for(x), axis=0, reference=REFERENCES.get(kernel))


@each_kernel
def test_it_is_one_launch(device, kernel):
    x = sample((6, 2048))
    check(device, kernel, x, shift_for(x), reference=REFERENCES.get(kernel))
    if kernel is not moving_average or device.kind == "cpu":
        assert tk.explain(kernel, x, shift_for(x), device=device).passes == 1
