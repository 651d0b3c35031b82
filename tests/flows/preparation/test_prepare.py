"""The transform: what it does by default and on request, and that it can be applied again."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from input_forms import FEATURES, customers
from samples import blobs
from sklearn import datasets

from swarmcluster.clustering.core import rows
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.passes import take_rows
from swarmcluster.clustering.preprocessing.scaling import share_a_unit
from swarmcluster.flows.preparation.steps.scale import Scale
from swarmcluster.flows.preparation.stored import load_transform, stored_transform
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.store.runs import Generation

RNG = np.random.default_rng(0)


def values(some):
    return take_rows(some, np.arange(len(some)))[0]


def side_by_side(*columns):
    return np.column_stack(columns).astype(float)


AGE, SPEND = RNG.integers(18, 80, 500), RNG.lognormal(4, 1.2, (500, 3))


@pytest.mark.parametrize(
    ("x", "differ"),
    [
        pytest.param(side_by_side(AGE, RNG.normal(5e4, 2e4, 500)), True, id="age and income"),
        pytest.param(side_by_side(AGE, SPEND), True, id="age and three amounts"),
        pytest.param(side_by_side(RNG.poisson(3, 500), SPEND[:, 0]), True, id="orders and amount"),
        pytest.param(side_by_side(AGE, AGE % 2), True, id="age and a flag"),
        pytest.param(datasets.load_wine().data, True, id="wine"),
        pytest.param(datasets.load_breast_cancer().data, True, id="cell measurements"),
        pytest.param(datasets.load_digits().data, False, id="pixels"),
        pytest.param(
            datasets.load_digits().data + RNG.normal(0, 0.1, 64), False, id="offset pixels"
        ),
        pytest.param(datasets.load_iris().data, False, id="iris"),
        pytest.param(side_by_side(RNG.random((500, 3)) < [0.5, 0.4, 0.004]), False, id="flags"),
        pytest.param(
            RNG.normal(size=(500, 2)) + [100, 0] * (AGE[:, None] % 3), False, id="in a line"
        ),
        pytest.param(side_by_side(blobs(500)[0], np.full(500, 9)), False, id="a constant"),
    ],
)
def test_which_units_differ(x, differ):
    assert share_a_unit(x, np.ones(len(x))) != differ


def test_auto_standardises_a_table_but_no_array_or_vector(tmp_path, read, ready):
    x = customers()[FEATURES].to_numpy()
    np.testing.assert_allclose(
        values(ready(read(customers())).rows), (x - x.mean(0)) / x.std(0), 1e-6
    )
    np.save(tmp_path / "x.npy", x)
    pd.DataFrame({"v": list(x)}).to_parquet(tmp_path / "x.parquet")
    for name in ("x.npy", "x.parquet"):
        np.testing.assert_array_equal(values(ready(read(tmp_path / name)).rows), x.astype("f4"))


@pytest.mark.parametrize(
    ("options", "formula"),
    [
        ({"transform": "log1p"}, lambda x: np.sign(x) * np.log1p(abs(x))),
        ({"transform": "arcsinh", "cofactor": 150}, lambda x: np.arcsinh(x / 150)),
        ({"scale": "robust"}, lambda x: 1.349 * (x - np.median(x, 0)) / np.ptp(quartiles(x), 0)),
    ],
)
def test_steps_follow_their_formulas(options, formula, read, ready):
    prepared = ready(read(frame := customers(301)), **{"scale": "none"} | options)
    expected = formula(frame[FEATURES].to_numpy())
    np.testing.assert_allclose(values(prepared.rows) + prepared.offset, expected, 1e-5, 1e-6)


def quartiles(x):
    return np.quantile(x, [0.25, 0.75], axis=0)


@pytest.mark.parametrize("scale", ["standard", "robust"])
def test_a_weight_counts_as_copies(scale, read, ready):
    frame = customers()[FEATURES].assign(w=np.arange(300) % 3 + 1)
    weighted = ready(read(frame, weight="w"), scale=scale).transform
    copied = ready(read(frame.loc[frame.index.repeat(frame.w), FEATURES]), scale=scale).transform
    np.testing.assert_allclose(weighted.step(Scale).centre, copied.step(Scale).centre)
    np.testing.assert_allclose(weighted.step(Scale).spread, copied.step(Scale).spread)


def test_rows_are_set_aside_and_found_again(read, ready):
    frame, lost = customers(), [3, *range(64, 128), 299]
    frame.loc[lost, "income"] = np.nan
    frame.loc[299, "income"] = np.inf
    prepared, kept = ready(read(frame), impute=False), np.delete(np.arange(300), lost)
    assert "65 have a missing value, 1 has an infinite value" in prepared.notices[-1]
    assert "66 of 300 rows were set aside" in prepared.notices[-1]
    assert "'income' (65)" in prepared.notices[-1]
    np.testing.assert_allclose(
        values(prepared.rows), values(ready(read(frame.loc[kept])).rows), 1e-6
    )
    np.testing.assert_array_equal(values(prepared.original), frame.loc[kept, FEATURES])
    np.testing.assert_array_equal(
        prepared.selection.given_positions(np.arange(len(kept))[::-1]), kept[::-1]
    )
    pieces = prepared.selection.expand(np.split(kept, prepared.rows.starts[1:-1]), -2)
    restored = np.concatenate([rows.read(piece) for piece in pieces])
    np.testing.assert_array_equal(restored, np.where(np.isin(range(300), lost), -2, range(300)))


def test_imputing_keeps_every_row(read, ready):
    frame = customers()
    frame.loc[5:9, "income"] = np.nan
    prepared = ready(read(frame), impute=True)
    assert len(prepared.rows) == 300
    assert values(prepared.original)[5, 1] == frame.income.median()
    assert "filled in 5 rows" in prepared.notices[-1]


def test_a_mostly_empty_column_costs_no_rows(read, ready):
    frame = customers().assign(bonus=np.where(np.arange(300) % 5, np.nan, 1.5))
    prepared = ready(table := read(frame))
    assert prepared.summary["left_out"]["bonus"] == "80% empty"
    np.testing.assert_array_equal(values(prepared.rows), values(ready(read(customers())).rows))
    for again in (table, read(customers(), like=prepared.transform.encoding.layout)):
        applied = ready(again, stored=prepared.transform)
        np.testing.assert_array_equal(values(applied.rows), values(prepared.rows))
    assert "filled in 240 rows" in ready(read(frame, columns="age,bonus")).notices[0]


def test_no_complete_row(read, ready):
    with pytest.raises(DataError, match=r"'x', 'y'.*--impute"):
        ready(read("x,y\n1.5,\n,2.5\n"), impute=False)


def test_categories_are_encoded_and_matched_by_name(read, ready):
    prepared = ready(read("x,plan\n10,b\n30,None\n20,\n", columns="plan,x"), impute=False)
    assert prepared.transform.encoding.names() == ["x", "plan=b", "plan=None"]
    assert values(prepared.rows).tolist() == [[-1, 1, 0], [1, 0, 1]]
    new = read("Plan,X\nB,40\nc,20\n", like=prepared.transform.encoding.layout)
    applied = ready(new, stored=prepared.transform)
    assert values(applied.rows).tolist() == [[2, 1, 0], [0, 0, 0]]
    assert "never saw: 'c'" in applied.notices[0]


def test_a_stored_transform_gives_the_same_rows(tmp_path, read, ready):
    frame = customers()
    frame.loc[2, "income"] = np.nan
    options = {"impute": True, "transform": "log1p", "scale": "robust", "components": 3}
    fitted = ready(read(frame, columns=[*FEATURES, "name"]), **options)
    Generation(str(tmp_path)).save("transform", stored_transform(fitted.transform))
    stored = load_transform(Generation(str(tmp_path)).load("transform"))
    some = frame[frame.columns[::-1]][:5].rename(columns=str.upper)
    applied = ready(read(some, like=stored.encoding.layout), stored=stored)
    np.testing.assert_allclose(values(applied.rows), values(fitted.rows)[:5], atol=1e-6)
    with pytest.raises(InputError, match="lacks 'age', which the run was fitted on"):
        read(frame.drop(columns="age"), like=stored.encoding.layout)


@pytest.mark.parametrize("components", [None, 2])
def test_cosine_ignores_lengths_and_sets_zero_rows_aside(components, read, ready):
    x = blobs(200, d=4)[0].astype(float)
    x[7] = 0
    plain, rescaled = (
        ready(read(pd.DataFrame(one, columns=list("abcd"))), metric="cosine", components=components)
        for one in (x, x * RNG.lognormal(0, 3, (200, 1)))
    )
    assert len(plain.rows) == 199
    np.testing.assert_allclose(values(plain.rows), values(rescaled.rows), atol=1e-5)


def test_a_large_offset_costs_no_precision(read, ready):
    x = blobs(200)[0].astype(float)
    prepared = ready(read(pd.DataFrame(x + 1e9, columns=list("ab"))))
    np.testing.assert_allclose(values(prepared.rows) + (prepared.offset - 1e9), x, atol=1e-5)


def test_values_too_large_for_distances(read, ready):
    with pytest.raises(DataError, match="Rescale"):
        ready(read("x,y\n1.5,2\n3,1\n1e300,4\n"), scale="none")


def test_rows_that_need_no_change_are_not_copied(tmp_path, read, ready):
    np.save(tmp_path / "x.npy", x := blobs(200)[0])
    prepared = ready(read(tmp_path / "x.npy"))
    assert not prepared.copied
    np.testing.assert_array_equal(values(prepared.rows), x)


def test_sparse_rows_are_reduced(tmp_path, read, ready):
    x = scipy.sparse.random_array((200, 10**6), density=2e-5, format="csr", rng=RNG)
    x.data[0] = np.nan
    scipy.sparse.save_npz(tmp_path / "x.npz", x)
    prepared = ready(table := read(tmp_path / "x.npz"), metric="cosine", components=5)
    assert prepared.rows.width == 5
    assert "1 has a missing value" in prepared.notices[0]
    with pytest.raises(DataError, match="dense"):
        ready(table, scale="standard")


def test_empty_documents_are_set_aside(read, ready):
    texts = ["oil prices rise", "", "oil prices fall", "wheat harvest", "wheat harvest fails"] * 4
    table = read(pd.DataFrame({"id": range(20), "body": texts}), text="body")
    prepared = ready(table, metric="cosine")
    assert "4 have no text or no known word" in prepared.notices[0]
    assert prepared.selection.select(table.texts)[0]().tolist() == [one for one in texts if one]


def test_text_beside_an_embedding_is_kept_but_not_clustered(tmp_path, read, ready):
    x = blobs(20, d=4)[0]
    pd.DataFrame({"v": list(x), "body": "oil prices"}).to_parquet(tmp_path / "in.parquet")
    prepared = ready(read(tmp_path / "in.parquet", text="body", columns="v"), metric="euclidean")
    np.testing.assert_array_equal(values(prepared.rows), x)
    assert len(prepared.transform.vocabulary["terms"])
