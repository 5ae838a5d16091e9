"""Other libraries' containers: nothing that they hold is dropped without a word."""

import warnings

import numpy as np
import pytest

import tvmkern as tk

VALUES, MASK = np.array([2.0, 4, 900]), [False, False, True]


def astropy_masked():
    return pytest.importorskip("astropy.utils.masked").Masked(VALUES, mask=MASK)


def astropy_image():
    return pytest.importorskip("astropy.nddata").NDDataArray(VALUES, mask=np.array(MASK))


def masked_tensor():
    torch = pytest.importorskip("torch")
    with warnings.catch_warnings(action="ignore"):
        return torch.masked.masked_tensor(torch.tensor(VALUES), ~torch.tensor(MASK))


def masked_chunks():
    return pytest.importorskip("dask.array").from_array(astropy_masked(), name="m", asarray=False)


class ReadsAsMasked:
    def __array__(self, dtype=None, copy=None):
        return np.ma.masked_array(VALUES, MASK)


@pytest.mark.parametrize(
    "make",
    [
        astropy_masked,
        astropy_image,
        masked_tensor,
        masked_chunks,
        ReadsAsMasked,
        lambda: [np.ma.masked_array(VALUES, MASK)] * 2,
        lambda: [[2.0, 4.0, np.ma.masked]],
    ],
)
def test_a_mask_is_refused(make):
    x = make()
    with pytest.raises(TypeError, match="masked array"):
        tk.mean(x)


@pytest.mark.parametrize(
    "attach",
    [
        lambda x: x * pytest.importorskip("astropy.units").m,
        lambda x: pytest.importorskip("pint").Quantity(x, "meter"),
        lambda x: [x * pytest.importorskip("astropy.units").m],
    ],
    ids=["astropy", "pint", "listed"],
)
def test_units_are_dropped_with_a_warning(attach):
    x = attach(VALUES)
    for _ in range(2):
        with pytest.warns(UserWarning, match=r"units .*\((m|meter)\) are dropped") as caught:
            found = tk.mean(x)
        assert (type(found), found, caught[0].filename) == (np.float64, 302, __file__)


@pytest.mark.filterwarnings("error")
def test_a_table_is_its_numbers_or_names_the_column_that_is_not():
    table = pytest.importorskip("pandas").DataFrame({"mask": [1, 2], "units": [3, 4]})
    assert tk.sum(table) == 10
    with pytest.raises(TypeError, match="column 'sample' of this DataFrame is not numeric"):
        tk.sum(table.assign(sample=["a", "b"]))


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        ("spectra.csv", TypeError, "load the file first"),
        ({"a": 1}, TypeError, "this dict is not an array of numbers"),
        ((n for n in range(3)), TypeError, "this generator is not"),
        ([[1, 2], [3]], ValueError, "this list is not an array of one shape"),
    ],
)
def test_what_is_no_array_is_named(x, error, message):
    with pytest.raises(error, match=message):
        tk.sum(x)


@pytest.mark.parametrize("name", ["white_tophat", "moving_mean", "mor_baseline"])
@pytest.mark.parametrize("shape", [(2578, 2), (300, 1)])
def test_a_table_of_columns_gets_a_warning(name, shape):
    function, table = getattr(tk, name), np.ones(shape, np.float32)
    for _ in range(2):
        with pytest.warns(UserWarning, match="pass axis=0") as caught:
            function(table, 61)
        assert [each.filename for each in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        function(table, 61, axis=-1), function(table.T, 61), function(table[:1], 61)


def test_a_lazy_table_is_judged_by_its_whole_shape():
    da = pytest.importorskip("dask.array")
    with pytest.warns(UserWarning, match="pass axis=0"):
        tk.opening(da.ones((300, 2), dtype="float32"), 61)
    with warnings.catch_warnings(action="error"):
        tk.opening(da.ones((300, 2), dtype="float32"), 61, axis=-1).compute()
        tk.opening(da.ones((300, 90), chunks=(300, 2), dtype="float32"), 61).compute()
