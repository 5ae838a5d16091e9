"""What a kernel cannot do: each error names the user's line, and the form to use instead."""

import inspect
import math
import re

import numpy as np
import pytest
import scipy.ndimage
import scipy.special

import tvmkern as tk

from .harness import sample

X = sample((3, 8))
IMAGE, WEIGHTS, MASKED = np.ones((8, 8)), np.ones(8), np.ma.ones(8)


def branches(y):
    if y[0] > 0:  # here
        return y
    return -y


def loops_on_data(y):
    while y.max() > 1:  # here
        y = y / 2
    return y


def walks(y):
    total = 0
    for v in y:  # here
        total += v
    return total


def assigns(y):
    y[3] = 0  # here
    return y


def fills_an_array(y):
    found = np.zeros(2)
    found[0] = y.sum()  # here
    return found


def adds_to_an_array(y):
    total = np.zeros(8)
    total += y  # here
    return total


def reads_a_changed_view(y):
    tail = y[1:]
    y -= 1
    return tail * 2  # here


def reads_a_changed_base(y):
    tail = y[1:]
    tail -= 1
    return y * 2  # here


def casts_in_place(y):
    counts = y.astype(int)
    counts /= 2  # here
    return counts


def changes_a_line_in_a_step(y):
    def step(s):
        np.add(y, 1, out=y)  # here
        return s, True

    return tk.iterate(step, 0, 3)


def keeps_a_steps_value(y):
    kept = []
    tk.recur(lambda s, v: kept.append(v) or s, 0, y)
    return kept[-1] + 1  # here


def returns_a_dict(y):
    low = y.min()
    return {"low": low}  # here


def calls_a_helper(y):
    return branches(y + 1)


REFUSED = [
    (branches, "np.where"),
    (loops_on_data, "tk.iterate"),
    (walks, "tk.recur"),
    (assigns, "np.where"),
    (fills_an_array, "no number until"),
    (adds_to_an_array, "total = total"),
    (reads_a_changed_view, "in place"),
    (reads_a_changed_base, "in place"),
    (casts_in_place, "same_kind"),
    (changes_a_line_in_a_step, "make it a state"),
    (keeps_a_steps_value, "has ended"),
    (returns_a_dict, "named tuple"),
    (lambda y: y[y > 0], "np.where"),
    (lambda y: WEIGHTS[y > 0], "np.where"),
    (lambda y: np.where(y > 0), "np.argmax"),
    (lambda y: np.fft.fft(y), "np.fft.fft is not supported"),
    (lambda y: np.sort(y), "np.median"),
    (lambda y: y.tolist(), "y.tolist"),
    (lambda y: np.spacing(y), "np.spacing"),
    (lambda y: np.add.outer(y, y), "one axis"),
    (lambda y: np.add(y, 1, where=y > 0), "np.where"),
    (lambda y: np.var(y, mean=y[0]), "'mean'"),
    (lambda y: float(y.sum()), "astype"),
    (lambda y: int(y.sum()), "astype"),
    (lambda y: math.exp(y[0]), "np.exp"),
    (lambda y: math.floor(y[0]), "np.floor"),
    (lambda y: [1, 2][y.argmax()], "captured NumPy array"),
    (lambda y: sum(y), r"y.sum\(\)"),
    (lambda y: max(y[0], y[1]), "np.maximum"),
    (lambda y: round(y), "np.round"),
    (lambda y: 0 in y, "np.any"),
    (lambda y: y[0] > 0 and y[1] > 0, "&"),
    (lambda y: np.asarray(y), "as it is"),
    (lambda y: np.array([y[0], y[1]]), "np.hstack"),
    (lambda y: np.float32(y[0]), "astype"),
    (lambda y: scipy.ndimage.uniform_filter1d(y, 3), "SciPy"),
    (lambda y: scipy.special.erf(y), "erf is not supported"),
    (lambda y: y[:, None], "one axis"),
    (lambda y: y.reshape(2, 4), "one axis"),
    (lambda y: np.stack([y, y]), "one axis"),
    (lambda y: y * IMAGE, r"shape \(8, 8\)"),
    (lambda y: IMAGE, "one axis"),
    (lambda y: y * MASKED, "masked"),
    (lambda y: y + None, "real numbers"),
    (lambda y: y * 1j, "complex"),
    (lambda y: y.astype(complex), "complex"),
    (lambda y: y[y.argmax() :], "np.arange"),
    (lambda y: None, "returning None"),
    (lambda y: [y, y], "returning a list"),
    (lambda y: (y, (y, y)), "inside a tuple"),
    (lambda y: tk.opening(y, y.argmax()), "computed window"),
    (lambda y: tk.sum(y, device="cpu"), "outermost"),
    (lambda y: tk.bincount(y.astype(np.uint8)), "minlength"),
    (lambda y: tk.recur(lambda s, v: (y * s).sum(), 0, y), "whole line"),
    (lambda y: tk.recur(lambda s, v: y, y, y), "tk.iterate"),
    (lambda y: tk.recur(lambda s, v: (s, v), 0, y), "tuple of 2"),
    (lambda y: tk.recur(lambda s, v: None, 0, y), "not None"),
    (lambda y: tk.recur(lambda s: s, 0), "needs a line"),
    (lambda y: tk.recur(lambda s, v: tk.iterate(lambda t: (t, True), v, 2), 0, y), "range"),
    (lambda y: tk.iterate(lambda s: s, y, 3), "pair"),
    (lambda y: tk.iterate(lambda s: (s, s > 0), y, 3), "np.all"),
    (lambda y: tk.iterate(lambda s: (s, True), y, y.argmax()), "count the steps"),
]
INVALID = [
    (lambda y: y[1:] + y, ValueError, "lengths 7 and 8"),
    (lambda y: y @ y[:1], ValueError, "lengths 8 and 1"),
    (lambda y: y[:0].max(), ValueError, "empty"),
    (lambda y: y.sum(axis=1), np.exceptions.AxisError, "axis 1"),
    (lambda y: y[::0], ValueError, "zero"),
    (lambda y: tk.opening(y, 0), ValueError, "at least 1"),
    (lambda y: tk.iterate(lambda s: (s[1:], True), y, 3), ValueError, "length 8"),
    (lambda y: tk.recur(lambda s, v, u: s, 0, y, y[1:]), ValueError, "lengths 8 and 7"),
    (lambda y: np.negative(WEIGHTS, out=WEIGHTS), ValueError, "read-only"),
    (lambda y: y[8], IndexError, "index 8"),
    (lambda y: y[[0, -9]], IndexError, "index -9"),
    (lambda y: y[1.5], IndexError, "integers"),
    (lambda y: y[y.sum()], IndexError, "astype"),
    (lambda y: y[0, 0], IndexError, "too many"),
    (lambda y: y.astype(np.uint8) + 256, OverflowError, "256"),
]


def place_of(function):
    """The file and line that are marked, or else a lambda's own."""
    source, first = inspect.getsourcelines(function)
    marked = [number for number, text in enumerate(source, first) if "# here" in text]
    return f"{__file__}:{marked[0] if marked else first}: "


@pytest.mark.parametrize(
    ("function", "kind", "words"), [*((f, TypeError, words) for f, words in REFUSED), *INVALID]
)
def test_an_error_names_the_line_and_the_cure(function, kind, words):
    with pytest.raises(kind) as caught:
        tk.kernel(function)(X)
    message, source = str(caught.value).split("\n")
    assert type(caught.value) is kind
    assert message.startswith(place_of(function))
    assert re.search(words, message)
    assert source.strip() in inspect.getsource(function)


def test_an_error_in_a_helper_or_an_inner_kernel_names_that_line():
    inner = tk.kernel(branches)
    for function in (calls_a_helper, lambda y: inner(y)):
        with pytest.raises(TypeError) as caught:
            tk.kernel(function)(X)
        assert str(caught.value).startswith(place_of(branches))


def test_an_error_in_a_cell_without_source_gives_every_cure():
    cell = {"tk": tk}
    exec(compile("@tk.kernel\ndef f(y):\n    return y if y[0] else -y", "<cell 3>", "exec"), cell)
    with pytest.raises(TypeError, match=r"^<cell 3>:3: .*tk\.iterate.*np\.where"):
        cell["f"](X)


def test_the_users_own_error_passes_unchanged():
    @tk.kernel
    def picky(y, width):
        if width < 1:
            raise ValueError("too narrow")
        return y

    with pytest.raises(ValueError, match=r"^too narrow$"):
        picky(X, 0)


@pytest.mark.parametrize("name", ["axis", "keepdims", "out", "device", "dim"])
def test_a_reserved_parameter_is_refused_when_decorated(name):
    with pytest.raises(TypeError, match=f"'{name}'.*rename"):
        tk.kernel(eval(f"lambda y, {name}=0: y"))


def test_a_line_that_outlives_its_call_is_refused():
    kept = []
    tk.kernel(lambda y: kept.append(y) or y)(X)
    for use in (
        lambda: kept[0] + 1,
        lambda: tk.sum(kept[0]),
        lambda: tk.kernel(lambda y: y + kept[0])(X),
    ):
        with pytest.raises(TypeError, match="has ended"):
            use()


def test_bad_calls():
    add = tk.kernel(lambda y, w: y + w)
    with pytest.raises(TypeError, match="missing a required argument: 'w'"):
        add(X)
    with pytest.raises(TypeError, match="needs an array"):
        add(1.0, np.array(2.0))
    with pytest.raises(ValueError, match=r"w has shape \(3, 8\)"):
        add(X[0], X)
    with pytest.raises(ValueError, match="do not broadcast"):
        add(X, X[:2])
    with pytest.raises(np.exceptions.AxisError):
        add(X, X, axis=2)
    with pytest.raises(TypeError, match="axis must be an integer"):
        add(X, X, axis=(0, 1))
    with pytest.raises(TypeError, match="masked"):
        add(X, MASKED)
    with pytest.raises(TypeError, match="single result"):
        tk.kernel(lambda y: (y, y))(X, out=X.copy())
    with pytest.raises(TypeError, match="takes a function"):
        tk.kernel(3)


@pytest.mark.full
def test_a_line_of_nan_has_no_nanargmax(device):
    from_end = tk.kernel(lambda y: np.nanargmax(y[::-1]))
    assert from_end(np.float32([[3, 2, np.nan]]), device=device).tolist() == [2]
    with pytest.raises(ValueError, match="All-NaN"):
        from_end(np.float32([[3, 2], [np.nan, np.nan]]), device=device)


def test_a_computed_index_out_of_range_is_an_index_error(device):
    after_peak = tk.kernel(lambda y: y[np.argmax(y) + 1])
    assert after_peak(np.float32([[9, 2, 3], [1, 9, 4]]), device=device).tolist() == [2, 4]
    with pytest.raises(IndexError, match="out of bounds"):
        after_peak(np.float32([[9, 2, 3], [1, 2, 9]]), device=device)


def checks_three_things(y, offset):
    where = np.nanargmax(np.where(y > 0, y, np.nan))
    smooth = tk.moving_max(y, 3)
    return smooth[where + offset]


@pytest.mark.parametrize(
    ("line", "offset", "kind", "source"),
    [
        ([-1, -2, -3], 0, ValueError, "All-NaN.*\n.*nanargmax"),
        ([1, 2, np.inf], 0, ValueError, r"inf at index \(1, 2\).*\n.*moving_max"),
        ([1, 2, 3], 1, IndexError, r"out of bounds.*\n.*smooth\["),
    ],
)
def test_an_error_from_the_data_names_its_own_line(device, line, offset, kind, source):
    spectra = np.float32([[3, 2, 1], line])
    with pytest.raises(kind, match=rf"test_errors.py:\d+: .*{source}"):
        tk.kernel(checks_three_things)(spectra, offset, device=device)
