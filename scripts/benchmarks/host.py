"""The CPU's peers: NumPy, Bottleneck, numbagg, SciPy and OpenCV. The first listed is the reference.

A peer counts wherever it gives the right result on the data at hand, so `nansum` races `sum`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import bottleneck
import cv2
import numba
import numbagg
import numpy as np
from scipy import ndimage

from .cases import BINS, Case

Peers = dict[str, Callable[[], Any]]
_CV_REDUCE = {"sum": cv2.REDUCE_SUM, "mean": cv2.REDUCE_AVG, "max": cv2.REDUCE_MAX}


class Host:
    def __init__(self, threads: int) -> None:
        cv2.setNumThreads(threads)
        numba.set_num_threads(threads)
        self._random = np.random.default_rng(0)
        self.versions = {m.__name__: m.__version__ for m in (np, bottleneck, numbagg, cv2)}

    def random(self, size: int, dtype: str) -> Any:
        if "float" in dtype:
            return self._random.random(size, dtype)
        return self._random.integers(0, 256, size, dtype)

    def ours(self, x: Any) -> Any:
        return x

    def wait(self) -> None:
        pass

    def copier(self, x: Any) -> Callable[[], Any]:
        to = np.empty_like(x)
        return lambda: np.copyto(to, x)

    def agree(self, found: Any, wanted: Any, tolerance: float) -> bool:
        found, wanted = np.ravel(found), np.ravel(wanted)
        if found.shape != wanted.shape:
            return False
        return np.array_equal(found, wanted) or np.allclose(found, wanted, tolerance, tolerance)

    def peers(self, case: Case, x: Any, axis: int, other: Any) -> Peers:
        if case.option:
            return {"NumPy": _with_option(case, x, axis, other)}
        if case.family == "arithmetic":
            add = case.op == "saturating_add"
            a, b = _image(x), _image(other)
            return {
                "NumPy": lambda: x + np.minimum(other, ~x) if add else x - np.minimum(x, other),
                "OpenCV": lambda: (cv2.add if add else cv2.subtract)(a, b),
            }
        return {"window": _windows, "histogram": _counts}.get(case.family, _reductions)(
            case, x, axis
        )

    def exact(self, case: Case, x: Any, axis: int, other: Any) -> Callable[[], Any] | None:
        """For float sums, in which NumPy's own float32 error would be the larger."""
        if case.option == "where" and x.dtype == np.float32:
            return _with_option(case, x.astype(np.float64), axis, other)
        if case.option == "weights":
            return _with_option(case, x, axis, other.astype(np.float64))
        if x.dtype == np.float32 and case.op in (
            "sum",
            "mean",
            "nanmean",
            "var",
            "stats",
            "cumsum",
        ):
            return _reductions(case, x.astype(np.float64), axis)["NumPy"]
        return None


def _with_option(case: Case, x: Any, axis: int, other: Any) -> Callable[[], Any]:
    x, options = case.with_option(x, axis, other)
    return lambda: getattr(np, case.op)(x, **options)


def _image(x: Any) -> Any:
    """OpenCV's view of flat data or of a list of pixels."""
    height = next(h for h in range(math.isqrt(len(x)), 0, -1) if len(x) % h == 0)
    return x.reshape(height, -1, *x.shape[1:])


def _reductions(case: Case, x: Any, axis: int) -> Peers:
    op = case.op
    if op in ("minmax", "stats"):
        names = ("min", "max", "mean", "std")[: 2 if op == "minmax" else 4]
        peers: Peers = {"NumPy": lambda: [getattr(np, name)(x, axis) for name in names]}
        skipping = [f"nan{name}" for name in names]
    else:
        peers = {"NumPy": lambda: getattr(np, op)(x, axis)}
        skipping = ["nan" + op.removeprefix("nan")]
    for label, library in (("Bottleneck", bottleneck), ("numbagg", numbagg)):
        if all(hasattr(library, name) for name in skipping):
            calls = [
                (getattr(library, n), {"ddof": 0} if n in ("nanvar", "nanstd") else {})
                for n in skipping
            ]
            peers[label] = lambda calls=calls: [f(x, axis=axis, **more) for f, more in calls]
    if opencv := _opencv_reduction(case, x, axis):
        peers["OpenCV"] = opencv
    return peers


def _opencv_reduction(case: Case, x: Any, axis: int) -> Callable[[], Any] | None:
    op = case.op.removeprefix("nan")
    if case.regime in ("whole", "RGB"):
        image, channels = _image(x), 3 if case.regime == "RGB" else 1
        calls = {
            "sum": lambda: np.array(cv2.sumElems(image)[:channels]),
            "mean": lambda: np.array(cv2.mean(image)[:channels]),
            "var": lambda: cv2.meanStdDev(image)[1] ** 2,
        }
        if channels == 1:
            calls |= {
                "max": lambda: cv2.minMaxLoc(image)[1],
                "minmax": lambda: cv2.minMaxLoc(image)[:2],
                "argmax": lambda: np.dot(cv2.minMaxLoc(image)[3], (1, image.shape[1])),
                "count_nonzero": lambda: cv2.countNonZero(image),
                "stats": lambda: (*cv2.minMaxLoc(image)[:2], *cv2.meanStdDev(image)),
            }
        return calls.get(op)
    if op in _CV_REDUCE:
        depth = (
            -1 if op == "max" or x.dtype.kind == "f" else cv2.CV_32S if op == "sum" else cv2.CV_64F
        )
        return lambda: cv2.reduce(x, axis, _CV_REDUCE[op], dtype=depth)
    return (lambda: cv2.reduceArgMax(x, axis)) if op == "argmax" else None


def _windows(case: Case, x: Any, axis: int) -> Peers:
    window, opening = case.window, case.op == "opening"
    image = x.reshape(1, -1) if x.ndim == 1 else x
    element = np.ones((window, 1) if case.regime == "leading axis" else (1, window), np.uint8)

    def scipy() -> Any:
        eroded = ndimage.minimum_filter1d(x, window, axis, mode="nearest")
        return ndimage.maximum_filter1d(eroded, window, axis, mode="nearest") if opening else eroded

    operation = cv2.MORPH_OPEN if opening else cv2.MORPH_ERODE
    return {"SciPy": scipy, "OpenCV": lambda: cv2.morphologyEx(image, operation, element)}


def _counts(case: Case, x: Any, axis: int) -> Peers:
    slices, top = np.atleast_2d(np.moveaxis(x, axis, -1)), 1 if case.op == "histogram" else BINS

    image = _image(x)

    def numpy(each: Any) -> Any:
        return (
            np.histogram(each, BINS, (0, 1))[0] if top == 1 else np.bincount(each, minlength=BINS)
        )

    def opencv() -> Any:
        if case.regime == "long rows":
            return np.array([cv2.calcHist([row[None]], [0], None, [BINS], [0, top]) for row in x])
        return np.array(
            [cv2.calcHist([image], [c], None, [BINS], [0, top]) for c in range(len(slices))]
        )

    return {"NumPy": lambda: np.array([numpy(each) for each in slices]), "OpenCV": opencv}
