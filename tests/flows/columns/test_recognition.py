"""What each way of writing a column is taken for, and the numbers that it then gives."""

import datetime
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from swarmcluster.flows.columns.inference.gap_codes import find_codes
from swarmcluster.flows.columns.inference.guesses import guess_columns
from swarmcluster.flows.columns.kinds import encoder_class
from swarmcluster.flows.columns.place import Place
from swarmcluster.flows.columns.sample import Sample
from swarmcluster.storage.readers import values
from swarmcluster.storage.readers.schema import FileSchema
from swarmcluster.storage.table.layout import Layout

COLOURS = ["black", "blue", "green", "pink", "red"]


def column_of(cells):
    """An Arrow array as it is, a list as one, or the parts of a string between its tildes."""
    return pa.array(cells.split("~") * 6 if isinstance(cells, str) else cells)


def guess(name, cells, n_rows=0):
    return guess_columns(Layout(), {name: column_of(cells)}, FileSchema("file", n_rows))[name]


def fitted(name, cells, kind):
    assert guess(name, cells).kind == kind
    column = column_of(cells)
    table = SimpleNamespace(sizes=[len(column)], raw=lambda _: [lambda: column], layout=Layout())
    training = SimpleNamespace(table=table, job=SimpleNamespace(decimal=None))
    return encoder_class(kind).fit([name], training)


@pytest.mark.parametrize(
    ("kind", "cells", "expected"),
    [
        ("quantity", "72 kg~70kg~1,5 Kg~3 kg~800 g~100 lbs", [72, 70, 1.5, 3, 0.8, 45.359]),
        ("quantity", "$120K~$950~-$1.2M~USD 40~$2bn", [120e3, 950, -1.2e6, 40, 2e9]),
        ("quantity", "1.2K~950~3 million~12", [1200, 950, 3e6, 12]),
        ("quantity", "1,5 km~2,25 km~1.200 m", [1.5, 2.25, 1.2]),
        ("quantity", "1,500 km~900 km~12,000 km", [1500, 900, 12000]),
        ("quantity", "5'6\"~6'3~5 ft 9 in", [5.5, 6.25, 5.75]),
        ("quantity", "20°C~59 °F~-3℃", [20, 15, -3]),
        ("quantity", "3 rooms~1 room~2 rooms", [3, 1, 2]),
        ("duration", "1:30:00~2:15:00~26:00:00", [1.5, 2.25, 26]),
        ("duration", "3 days 06:00:00~-1 days +12:00:00~1 day, 18:00:00", [3.25, -0.5, 1.75]),
        ("duration", "PT5M~PT1H30M~PT2M30S", [5, 90, 2.5]),
        ("duration", "2h 30m~45m~1 hr and 15 min", [2.5, 0.75, 1.25]),
        ("duration", "0:00:01,500~0:00:02.250~PT3,125S", [1.5, 2.25, 3.125]),
        ("duration", "3:45~4:30~42:00", [3.75, 4.5, 42]),
        ("duration", pa.array([90_000, 120_000, 3_600_000], pa.duration("ms")), [1.5, 2, 60]),
        ("ordered", "Medium~low~HIGH~very_high", [2, 1, 3, 4]),
        ("ordered", "Agree~Strongly disagree~Neutral~Don't know", [3, 1, 2, np.nan]),
        ("ordered", "M~XL~S~L", [2, 4, 1, 3]),
        ("ordered", "None~Severe~Mild", [1, 3, 2]),
        ("ordered", "25-34K~Under 15K~250K+~100-124K", [2, 1, 4, 3]),
        ("ordered", "1-2 years~6-12 months~less than 6 months", [3, 2, 1]),
        ("ordered", "1~5+~2~3", [1, 4, 2, 3]),
        ("ordered", "2 - So-so~1 - Dire~3 - Fine", [2, 1, 3]),
    ],
)
def test_cells_become_numbers(kind, cells, expected):
    x = fitted("x", cells, kind).transform(column_of(cells))
    np.testing.assert_allclose(x[: len(expected), 0], expected, rtol=1e-4)


def test_a_new_level_goes_between_its_neighbours():
    encoder = fitted("x", "S~L~XL", "ordered")
    x = encoder.transform(pa.array(["m", "XXL", "huge", None]))
    np.testing.assert_array_equal(x[:, 0], [1.5, 3, np.nan, np.nan])


@pytest.mark.parametrize(
    ("kind", "name", "cells", "expected"),
    [
        ("time", "x", "13:30~00:15~1:45 PM~12 a.m.", [13.5, 0.25, 13.75, 0]),
        ("time", "x", [datetime.time(hour, 30) for hour in (1, 12, 23)], [1.5, 12.5, 23.5]),
        ("time", "PickupHour", [0, 7, 24], [0, 7, 0]),
        ("weekday", "x", "Mon~thurs~Saturday", [1, 4, 6]),
        ("weekday", "day_of_week", "0~3~6", [0, 3, 6]),
        ("month", "x", "Jan~Sept.~NOVEMBER", [1, 9, 11]),
        ("month", "birth month", "1~6~11", [1, 6, 11]),
        ("angle", "heading", "10°~-90°~180°", [10, 270, 180]),
        ("angle", "wind_dir", "N~NNE~south-west", [0, 22.5, 225]),
    ],
)
def test_cells_become_points_on_a_circle(kind, name, cells, expected):
    encoder = fitted(name, cells, kind)
    points = encoder.transform(column_of(cells))[: len(expected)] @ [1, 1j]
    np.testing.assert_allclose(points, np.exp(2j * np.pi * np.divide(expected, encoder.period)))


@pytest.mark.parametrize(
    "write",
    [
        list,
        str,
        ";".join,
        " | ".join,
        lambda tags: ", ".join(sorted(tags)),
        lambda tags: " ".join(f"#{tag}" for tag in tags),
        lambda tags: str(np.array(tags)),
        lambda tags: repr(np.array(tags)),
        lambda tags: str(list(np.array(tags))),
        lambda tags: str(set(tags)),
    ],
)
def test_sets_of_tags(write):
    rng = np.random.default_rng(0)
    sets = [rng.choice(COLOURS, size, replace=False).tolist() for size in rng.integers(1, 4, 60)]
    encoder = fitted("x", [*map(write, sets)], "tags")
    expected = [[colour in one for colour in COLOURS] for one in sets]
    np.testing.assert_array_equal(encoder.transform(pa.array([*map(write, sets)])), expected)
    np.testing.assert_array_equal(encoder.transform(pa.array(sets)), expected)


@pytest.mark.parametrize(("kind", "length"), [("flags", 12), ("bits", 64), ("bits", 350)])
def test_strings_of_bits(kind, length):
    bits = np.random.default_rng(0).integers(0, 2, (9, length))
    cells = ["".join(map(str, row)) for row in bits]
    x = fitted("x", cells, kind).transform(pa.array([*cells, "01"]))
    np.testing.assert_array_equal(x[:-1], bits)
    assert np.isnan(x[-1]).all()


@pytest.mark.parametrize("write", [str, repr, lambda row: str(list(row))])
def test_lists_as_numpy_prints_them(write):
    x = np.random.default_rng(0).normal(size=(4, 30)).astype(np.float32)
    cells = pa.array([*map(write, x)])
    assert guess("x", cells)[:3] == ("vector", None, 30)
    np.testing.assert_allclose(values.to_vectors(cells, 30), x, rtol=1e-5)


@pytest.mark.parametrize(
    ("kind", "name", "cells"),
    [
        ("number", "hours worked", "0~5~23"),
        ("number", "price per hour", "1~5~23"),
        ("number", "tenure_month", "1~6~12"),
        ("number", "month", "1~14~30"),
        ("number", "weight", [*map(str, range(50, 90))] * 2 + ["72 kg"]),
        ("number", "room", "11~12~12B~14"),
        ("category", "region", "north~south~east~west"),
        ("category", "x", "5 kg~3 m~4 s~7 kg"),
        ("category", "x", "$5K~€6K~£7K"),
        ("category", "term", "3M~6M~1Y"),
        ("category", "term", "3m~6m~12m"),
        ("category", "x", "6M~1Y~2Y~5Y"),
        ("category", "x", "1y 6m~2y 3m~3y 1m"),
        ("category", "bra_size", "32B~34B~36B"),
        ("category", "bra_size", "34B~34C~36C~38C"),
        ("category", "set_score", "21:15~19:21~21:09"),
        ("category", "x", "25:23~19:25~25:17"),
        ("number", "rate_hour", "8~15~23"),
        ("number", "work_hour", "2~12~23"),
        ("number", "rent_month", "2~6~11"),
        ("time", "crash_hour", "0~12~23"),
        ("duration", "avg_wait", "5m~10m~45m"),
        ("quantity", "length", "5m~10m~45m"),
        ("quantity", "salary", "50K~60K~90K"),
        ("category", "x", "12A~14B~3C"),
        ("category", "x", "2-1~1-3~0-2"),
        ("category", "x", "Wu, Ann~Lee, Bo~Wu, Bo~Diaz, Ann"),
        ("category", "x", [f"{i} Elm St, {'Apt 2, ' * (i % 2)}Reno, NV" for i in range(60)]),
        ("category", "x", [f"Hello, I need {i} of them, thanks" for i in range(60)]),
        (None, "x", "2020-01-01 13:00~2020-01-02 14:00~2020-03-01 09:00"),
    ],
)
def test_what_only_looks_like_a_kind(kind, name, cells):
    assert guess(name, cells).kind == kind


@pytest.mark.parametrize(
    ("name", "stray", "reason"),
    [
        ("InvoiceNo", "C537893", "a code"),
        ("ticket", "537893A", "a code"),
        ("ticket", "lots", None),
        ("income", "C537893", None),
    ],
)
def test_a_code_with_letters_among_numbers(name, stray, reason):
    assert guess(name, [str(536_370 + i // 5) for i in range(400)] + [stray]).reason == reason


def test_rows_and_columns_are_judged_in_any_order():
    rng = np.random.default_rng(0)
    assert guess("x", rng.permutation(12)).reason == "a saved row index"
    assert guess("x", rng.choice(10**6, 1000, replace=False), 10**6).reason == "a saved row index"
    assert guess("x", rng.choice(10**6, 1000, replace=False), 1000).reason is None
    dates = ["soon"] * 70 + [f"2024-01-{day:02}" for day in range(1, 29)] * 4
    assert guess("x", dates).reason == guess("x", dates[::-1]).reason == "a date"


def codes_in(**columns):
    x = np.column_stack([*columns.values()]).astype(float)
    sample = Sample(x, np.ones(len(x)), np.zeros(x.shape[1]), x.min(0), x.max(0), True)
    return find_codes(sample, {name: place for place, name in enumerate(columns)}, ())


MARKS = np.arange(300) % 5 + 1
AGES = np.arange(300) % 60 + 18
INCOMES = np.geomspace(900, 400_000, 300).round()


@pytest.mark.parametrize(
    ("name", "others", "added", "is_code"),
    [
        ("answer", MARKS, [99], True),
        ("answer", MARKS, [98, 99] * 3, True),
        ("answer", MARKS, [-9, -1] * 3, True),
        ("age", AGES, [-1] * 5, True),
        ("days since", AGES - 17, [-1] * 900, True),
        ("bedrooms", MARKS, [9] * 5, False),
        ("floor", MARKS, [-1] * 15, False),
        ("floor", MARKS % 2 + 1, [-1] * 15, False),
        ("min_temp", AGES - 16, [-1] * 6, False),
        ("discount_pct", AGES % 30, [99] * 6, False),
        ("answer", MARKS, [-999, 999] * 3, True),
        ("age", AGES, [999], True),
        ("income", INCOMES, [-999] * 3, True),
        ("income", INCOMES, [9_999_999] * 3, True),
        ("level", AGES - 40.5, [-9999.9, -32768], True),
        ("age", AGES, [99] * 9, False),
        ("score", AGES, [97, 98, 99] * 9, False),
        ("price", AGES, [999] * 9, False),
        ("visits", MARKS**2, [99], False),
        ("children", np.repeat(range(6), [140, 90, 50, 15, 4, 1]), [9] * 3, False),
        ("mood", MARKS - 1, [-1] * 60, False),
        ("quantity", MARKS, [-1] * 9, False),
        ("balance", INCOMES - 5000, [-999] * 9, False),
    ],
)
def test_codes_for_gaps(name, others, added, is_code):
    expected = {name: sorted(set(added))} if is_code else {}
    assert codes_in(**{name: np.append(others, added)}) == expected


def test_a_code_holds_in_other_columns_where_it_is_out_of_place():
    answers = np.where(np.arange(300) % 31, MARKS, 99)
    ages = np.where(np.arange(300) % 37, AGES, 99)
    assert codes_in(a=answers, b=MARKS, age=ages) == {"a": [99], "b": [99]}


@pytest.mark.parametrize("code", [-1, 8, 9])
def test_a_small_code_needs_several_columns_on_one_scale(code):
    answers = np.where(np.arange(300) % 31, MARKS, code)
    floors = np.where(np.arange(300) % 31, AGES - 17, code)
    assert codes_in(a=answers, b=answers, floor=floors) == {}
    found = codes_in(a=answers, b=answers, c=answers, floor=floors)
    assert found == {name: [code] for name in "abc"}


def test_zero_is_a_place_only_among_others():
    around = np.random.default_rng(0).normal(size=(200, 2))
    grid = np.mgrid[-30:31:10, -30:31:10].reshape(2, -1).T

    def is_gap(places, n_zeros):
        return Place.from_sample(
            ["a", "b"], np.vstack([places, np.zeros((n_zeros, 2))])
        ).zero_is_gap

    assert is_gap(around + 50, 1)
    assert is_gap(around * 30, 20)
    assert not is_gap(around, 1)
    assert not is_gap(grid, 0)
