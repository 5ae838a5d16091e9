"""The CPU's peers for the whole job and for odd layouts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import bottleneck
import cv2
import numba
import numbagg
import numpy as np
from scipy import ndimage

Functions = dict[str, Callable[[Any], Any]]
_CV_REDUCE = {"sum": cv2.REDUCE_SUM, "max": cv2.REDUCE_MAX}


class Peers:
    def __init__(self) -> None:
        cv2.setNumThreads(1)
        numba.set_num_threads(1)
        self.versions = {each.__name__: each.__version__ for each in (bottleneck, numbagg, cv2)}

    place = on_host = staticmethod(np.asarray)

    def wait(self) -> None:
        pass

    def copier(self, x: Any) -> Callable[[], Any]:
        return partial(np.copyto, np.empty_like(x), x)

    def median(self, axis: int) -> Functions:
        return {
            "NumPy": partial(np.median, axis=axis),
            "Bottleneck": partial(bottleneck.median, axis=axis),
        }

    def percentiles(self, q: Sequence[float]) -> Functions:
        return {"NumPy": partial(np.percentile, q=q)}

    def moving_median(self, window: int) -> Functions:
        return {"Bottleneck": lambda x: bottleneck.move_median(x, window)[:, window - 1 :]}

    def moving_median_share(self, window: int) -> float:
        return 1.0

    def correlate(self, weights: Any) -> Functions:
        row, one, edges = np.float32([weights]), np.float32([1]), {"borderType": cv2.BORDER_REFLECT}
        return {
            "OpenCV filter2D": lambda x: cv2.filter2D(x, -1, row, **edges),
            "OpenCV sepFilter2D": lambda x: cv2.sepFilter2D(x, -1, row, one, **edges),
            "SciPy": partial(ndimage.correlate1d, weights=weights),
        }

    def correlate_frames(self, weights: Any) -> Functions:
        column, edges = np.float32(weights)[:, None], {"borderType": cv2.BORDER_REFLECT}

        def opencv(x: Any) -> Any:
            return cv2.filter2D(x.reshape(len(x), -1), -1, column, **edges).reshape(x.shape)

        scipys = partial(ndimage.correlate1d, weights=weights, axis=0)
        return {"OpenCV filter2D": opencv, "SciPy": scipys}

    def along(self, op: str, axis: Any, view: Callable[[Any], Any]) -> Functions:
        """A function that skips NaN counts too, since the data has none."""
        skipping = "nan" + op.removeprefix("nan")
        peers: Functions = {"NumPy": lambda x: getattr(np, op)(view(x), axis)}
        for label, library in (("Bottleneck", bottleneck), ("numbagg", numbagg)):
            if function := getattr(library, skipping, None):
                options = {"axis": axis} | ({"ddof": 0} if op == "std" else {})
                peers[label] = lambda x, f=function, options=options: f(view(x), **options)
        if (how := _CV_REDUCE.get(op.removeprefix("nan"))) is not None and axis in (0, -1):
            peers["OpenCV"] = lambda x: cv2.reduce(view(x), -axis, how).ravel()
        if op == "argmax":
            peers["OpenCV"] = lambda x: cv2.reduceArgMax(x, 1).ravel()
        return peers

    def opening(self, size: tuple[int, ...]) -> Functions:
        element = np.ones(size[-2:], np.uint8)

        def opencv(x: Any) -> Any:
            out = np.empty_like(x)
            for frame in np.ndindex(x.shape[:-2]):
                cv2.morphologyEx(x[frame], cv2.MORPH_OPEN, element, out[frame])
            return out

        return {"OpenCV": opencv, "SciPy": partial(ndimage.grey_opening, size=size, mode="nearest")}

    def bincount(self, bins: int) -> Functions:
        return {
            "NumPy": lambda x: np.bincount(x.ravel(), minlength=bins),
            "OpenCV": lambda x: cv2.calcHist(
                [x.reshape(-1, x.shape[-1])], [0], None, [bins], [0, bins]
            ).ravel(),
        }
