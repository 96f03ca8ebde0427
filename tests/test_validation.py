import datetime
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from steepest import InputError
from steepest.validation import as_floats, as_real, check_row_order, is_missing

WITH_A_GAP = {
    "masked": np.ma.masked_equal([1, -9999, 3], -9999),
    "masked item": [1, np.ma.masked, 3],
    "none": [1, None, 3],
    "objects": np.array([Decimal(1), pd.NA, Fraction(3)], object),
    "nullable": pd.Series([1, None, 3], dtype="Int64"),
    "nullable array": pd.array([1, None, 3], dtype="Float32"),
    "pandas on arrow": pd.Series([1, None, 3], dtype="int8[pyarrow]"),
    "category": pd.Series([1, None, 3], dtype="category"),
    "arrow": pa.chunked_array([[1, None], [3]]),
    "polars": pl.Series([1, None, 3]),
    "weeks and hours": np.array([24, "NaT", 72], "m8[h]"),
    "durations": pd.Series(pd.to_timedelta([1, None, 3], unit="D")),
    "python durations": [datetime.timedelta(1), pd.NaT, pd.Timedelta(days=3)],
    "dates": [datetime.date(1970, 1, 2), None, datetime.date(1970, 1, 4)],
    "arrow dates": pd.Series([datetime.date(1970, 1, 2), None, datetime.date(1970, 1, 4)], dtype="date32[pyarrow]"),
    "periods": pd.Series(pd.PeriodIndex(["1970-01-02", None, "1970-01-04"], freq="D")),
}


@pytest.mark.parametrize("kind", WITH_A_GAP)
def test_every_kind_of_gap_is_nan(kind):
    assert_array_equal(as_floats("x", WITH_A_GAP[kind]), [1, np.nan, 3])
    assert is_missing(WITH_A_GAP[kind]).tolist() == [False, True, False]


def test_gaps_in_text():
    for labels in ["a", None], pd.Series(["a", None]), np.ma.array(["a", "b"], mask=[0, 1]), pl.Series(["a", None]):
        assert is_missing(labels).tolist() == [False, True]


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Kolkata"])
def test_an_instant_has_the_same_bits_in_every_unit_zone_and_library(unit, zone):
    times = pd.Series(pd.to_datetime(["2024-03-01 07:13:21", None, "1969-12-31 18:00:00"])).dt.as_unit(unit)
    if zone:
        times = times.dt.tz_localize("UTC").dt.tz_convert(zone)
    expected = [19783 + (7 * 3600 + 13 * 60 + 21) / 86400, np.nan, -0.25]
    python = [None if time is pd.NaT else time.to_pydatetime() for time in times]
    on_arrow = pd.Series(pd.arrays.ArrowExtensionArray(pa.array(times)))
    for form in times, pd.Index(times), list(times), python, pa.array(times), pl.from_pandas(times), on_arrow:
        assert_array_equal(as_floats("t", form), expected)


def test_each_column_of_a_frame_is_read_by_its_own_type():
    frame = pd.DataFrame({"day": pd.to_datetime(["1970-01-11", None]), "n": pd.array([None, 2]), "on": [True, False]})
    for form in frame, pl.from_pandas(frame), pa.Table.from_pandas(frame):
        assert_array_equal(as_floats("X", form), [[10, np.nan, 1], [np.nan, 2, 0]])
    with pytest.raises(InputError, match=r"column 'id' of X holds the integer"):
        as_floats("X", pd.DataFrame({"a": [0.5], "id": [2**53 + 1]}))


@pytest.mark.parametrize(
    "wide",
    [
        np.array([2**53 + 1]),
        np.array([-(2**60) - 1]),
        np.array([2**63 - 1]),
        np.array([2**64 - 1], np.uint64),
        [0.5, 2**53 + 1],
        [[0.5, 2**53 + 1]],
        [10**30],
        pd.Series([2**53 + 1, None], dtype="Int64"),
        pl.Series([2**53 + 1, None]),
    ],
    ids=repr,
)
def test_integers_are_never_rounded_unasked(wide):
    with pytest.raises(InputError, match="float64 would round"):
        as_floats("x", wide)
    assert np.nanmax(np.abs(as_floats("x", wide, exact=False))) >= 2**53


def test_plain_arrays_are_not_copied():
    for array in np.ones((2, 2), np.float32), np.array([2**62, -(2**63), 1_700_000_000 * 10**9]), np.ones(2, bool):
        assert as_real("X", array) is array


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (1 + 0j, "Complex"),
        (np.array([None, 1j]), "Complex"),
        (["1", "2"], "real numbers"),
        (pd.Series(["1.5"]), "the text '1.5'"),
        ([[1, 2], [3]], "regular shape"),
        ([10**400], "too large"),
        (np.array([1], "m8[M]"), "months or years"),
        ([{}], "real numbers"),
    ],
)
def test_refusals_name_the_cause(values, cause):
    with pytest.raises(InputError, match=cause):
        as_floats("x", values)


def test_the_same_rows_in_another_order_are_refused():
    X = pd.DataFrame({"a": [3.0, 1.0, 2.0]})
    renumbered = X.a.set_axis([7, 5, 9])
    check_row_order({"X": X, "y": X.a, "weights": renumbered, "offset": None, "clusters": [1, 2, 3]})
    with pytest.raises(InputError, match="X and weights have the same index labels in different orders"):
        check_row_order({"X": X, "y": renumbered, "weights": X.a.sort_values()})
