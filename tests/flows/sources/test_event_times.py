"""Clocks and keys, as people write them."""

import pandas as pd
import pyarrow as pa
import pytest

from swarmcluster.flows.sources.events.times import NO_TIME, Spelling, read_times, unit_of
from swarmcluster.flows.sources.keys import as_keys, hashes
from swarmcluster.storage.readers.numbers import BadValue

EVENING, DAY = pd.Timestamp("2010-12-25 20:45"), pd.Timestamp("2010-12-25")


def read(cells, order="mdy"):
    column = pa.array(cells)
    return read_times(column, Spelling(order, unit_of(column)))


@pytest.mark.parametrize(
    ("meant", "cells"),
    [
        (
            EVENING,
            ["12/25/2010 20:45", "25/12/10 8:45 PM", "25.12.2010 20:45:00", "20101225204500"],
        ),
        (EVENING, ["2010-12-25T21:45:00+01:00", "2010-12-25 20:45:00.000 UTC", "2010/12/25 20:45"]),
        (EVENING, ["Sat, 25 Dec 2010 20:45:00 GMT", "25/Dec/2010:13:45:00 -0700"]),
        (EVENING, ["December 25th, 2010 at 8:45pm", "2010-12-25T20:45Z", "2010年12月25日 20:45"]),
        (EVENING, [1293309900, 1293309900_000, 1293309900 * 10**9, "1293309900", 1293309900.0]),
        (EVENING, [EVENING.tz_localize("UTC").tz_convert("Asia/Tokyo"), EVENING]),
        (DAY, ["25-Dec-10", "2010-12-25", 20101225, 40537, DAY.date(), "12/25/2010 12:00 AM"]),
        (pd.Timestamp("2010-12-01"), ["2010-12", "Dec 2010", "1.12.2010", "12/1/2010"]),
    ],
)
def test_a_time_is_the_same_in_every_spelling(meant, cells):
    for cell in cells:
        assert read([cell, None]).values.tolist() == [meant.value // 1000, NO_TIME], cell


def test_stand_ins_are_no_time_and_other_words_are_refused():
    assert set(read(["9999-12-31", "1900-01-01", "0000-00-00", "NULL", ""]).values) == {NO_TIME}
    for cell in ("soon", "31/02/2020", "13/13/2020", "2020-13-01"):
        with pytest.raises(BadValue) as caught:
            read(["2020-01-01", cell])
        assert caught.value.row == 1


def test_a_key_has_one_hash_in_every_type():
    def hashed(cells):
        return hashes(as_keys(pa.array(cells))).tolist()

    assert hashed([7, 0]) == hashed([7.0, 0.0]) == hashed([" 7", "0.0"]) == hashed([7, 0, -1])[:2]
    others = ["7", "007", "c7", "C7", *("x" * n for n in range(1, 20)), "x" * 16 + "y", "9" * 30]
    assert len(set(hashed(others))) == len(others)
    assert hashed(others) == [hashed([one])[0] for one in others]
