import pickle

import numpy as np
import pytest
import scipy.sparse
import xarray
import zarr
from hypothesis import given
from hypothesis import strategies as st

from swarmcluster.storage import files
from swarmcluster.storage.errors import StoreError
from swarmcluster.storage.store import arrays

SAMPLES = {
    "float32": np.arange(70, dtype="f4").reshape(10, 7),
    "int64": np.arange(10) * 2**40,
    "bool": np.arange(10) % 3 == 0,
    "zeros": np.zeros(10, "i4"),
    "cube": np.arange(60.0).reshape(10, 2, 3),
    "text": np.array(["007", "", "한국어", "x" * 999, *"abcdef"], object),
    "no rows": np.empty((0, 3)),
    "no columns": np.empty((10, 0)),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_zarr_reads_what_was_written(tmp_path, name):
    values, url = SAMPLES[name], str(tmp_path / "a")
    stored = arrays.write_array(url, values, chunk_rows=4)
    assert pickle.loads(pickle.dumps(stored)) == arrays.open_array(url)
    assert stored[:].tolist() == zarr.open_array(url)[:].tolist() == values.tolist()


def test_xarray_opens_a_group_whose_attributes_hold_numpy_values(tmp_path):
    arrays.create_group(str(tmp_path), {"n": np.int64(3), "score": np.float32("nan")})
    arrays.write_array(f"{tmp_path}/x", SAMPLES["float32"], ["row", "feature"])
    arrays.write_array(f"{tmp_path}/id", SAMPLES["text"], ["row"])
    opened = xarray.open_zarr(tmp_path, consolidated=False)
    assert opened.attrs == {"n": 3, "score": None}
    assert opened.x.dims == ("row", "feature")
    assert opened.id.values[2] == "한국어"


@given(st.integers(0, 60), st.integers(1, 9), st.slices(40))
def test_any_chunks_read_back_by_any_range(n_rows, chunk_rows, rows):
    values, rows = np.arange(2 * n_rows).reshape(-1, 2), slice(rows.start, rows.stop)
    stored = arrays.write_array("memory://arrays/a", values, chunk_rows=chunk_rows)
    np.testing.assert_array_equal(stored[rows], values[rows])
    positions = np.random.default_rng(0).permutation(len(values))[:7]
    np.testing.assert_array_equal(stored.take(positions), values[positions])
    files.remove("memory://arrays")


def test_sparse_rows(tmp_path):
    matrix = scipy.sparse.random_array((50, 10**6), density=1e-5, rng=0, format="csr")
    arrays.write_sparse(f"{tmp_path}/m", matrix)
    assert (arrays.open_sparse(f"{tmp_path}/m")[7:31] != matrix[7:31]).nnz == 0


@pytest.mark.parametrize("harm", ["missing", "flipped", "cut", "emptied"])
def test_a_harmed_chunk_is_named_and_other_rows_do_not_touch_it(tmp_path, harm):
    stored = arrays.write_array(f"{tmp_path}/a", np.arange(12), chunk_rows=4)
    chunk = tmp_path / "a" / "c.1"
    data = chunk.read_bytes()
    chunk.unlink()
    if harm != "missing":
        chunk.write_bytes({"flipped": b"\1" + data[1:], "cut": data[:9], "emptied": b""}[harm])
    with pytest.raises(StoreError, match=r"a/c\.1 is (missing|damaged)"):
        stored[:]
    assert stored[8:].tolist() == [8, 9, 10, 11]


def test_part_of_a_chunk_cannot_be_written(tmp_path):
    with pytest.raises(ValueError, match="whole chunks"):
        arrays.create_array(f"{tmp_path}/a", (12,), "i4", 4).write(0, np.arange(6))
