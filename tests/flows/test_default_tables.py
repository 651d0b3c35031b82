"""What the default run makes of tables as people have them, in any order."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from swarmcluster import cluster


def agreement(run, truth):
    return adjusted_rand_score(truth, run.labels)


def three_groups(n=600, width=4):
    rng, truth = np.random.default_rng(0), np.arange(n) % 3
    x = 6 * np.eye(3, width)[truth] + 3 * truth[:, None] + rng.normal(size=(n, width))
    return pd.DataFrame(x * 10.0 ** np.arange(width)).add_prefix("m"), truth


def subscribers(n=6000):
    rng = np.random.default_rng(0)
    tenure, line = rng.integers(1, 73, n), rng.choice(["dsl", "fibre", "none"], n)
    monthly = pd.Series(line).map({"dsl": 58, "fibre": 91, "none": 22}) + rng.normal(0, 8, n)
    contract = np.where(tenure + rng.normal(0, 15, n) < 30, "month", "year")
    columns = {"recency": rng.integers(365, size=n), "tenure": tenure, "monthly": monthly}
    return pd.DataFrame(columns | {"line": line, "contract": contract})


def test_the_order_of_rows_and_columns_changes_nothing():
    frame = subscribers()
    first = cluster(frame)
    for other in (frame.sort_values("recency"), frame.sort_values("line").iloc[:, ::-1]):
        run = cluster(other.reset_index(drop=True))
        assert set(run.preparation["columns"]) == set(first.preparation["columns"]) == set(frame)
        assert (run.method, run.verdict.label) == (first.method, first.verdict.label)
        assert agreement(run, first.labels[other.index]) > 0.99


def test_two_groups_with_a_shallow_valley_stay_two():
    rng = np.random.default_rng(0)
    truth = np.arange(2000) % 4 == 0
    x = rng.normal(size=(2000, 6)) + 1.8 * truth[:, None]
    frame = (
        pd.DataFrame(x).add_prefix("m").assign(amount=np.exp(2 * x[:, 0] + rng.normal(size=2000)))
    )
    run = cluster(frame)
    assert (len(run.profiles), run.verdict.label) == (2, "Natural groups, stable")
    assert agreement(run, truth) > 0.85


def test_codes_count_in_full_where_no_column_is_more_related():
    rng = np.random.default_rng(0)
    ill = rng.random(1000) < 0.5
    signs = {f"sign{j}": (rng.random(1000) < np.where(ill, 0.75, 0.25)) * 1 for j in range(8)}
    frame = pd.DataFrame(signs).assign(age=rng.normal(50 + 3 * ill, 9), pulse=rng.normal(size=1000))
    assert agreement(cluster(frame, k=2), ill) > 0.6


def extras(n=600):
    rng = np.random.default_rng(1)
    year = rng.integers(3, size=n)
    return {
        "a shirt number": {"shirt": np.where(rng.random(n) < 0.7, 1, 90) + rng.integers(9, size=n)},
        "columns that explain only each other": {
            "study": np.array(["a", "b", "c"])[year],
            "site": np.array(["x", "y", "z"])[np.where(rng.random(n) < 0.8, year, 0)],
        },
        "columns that are often empty": {
            f"side{j}": np.where(year > 0, rng.exponential(size=n), np.nan) for j in range(4)
        },
    }


@pytest.mark.parametrize("what", extras(1))
def test_side_columns_do_not_decide_the_clusters(what):
    frame, truth = three_groups()
    assert agreement(cluster(frame.assign(**extras()[what])), truth) > 0.95


def test_one_fact_in_two_units_counts_once():
    frame = three_groups()[0]
    run = cluster(frame.assign(m1_inches=(frame.m1 / 2.54).round(2)))
    assert run.preparation["left_out"] == {"m1_inches": "only another form of 'm1'"}


def test_a_row_of_a_wide_table_is_filled_from_a_few_values():
    frame, truth = three_groups(width=12)
    frame.iloc[:30, 4:] = np.nan
    frame.iloc[30, 3:] = np.nan
    run = cluster(frame)
    assert np.flatnonzero(run.labels == -2).tolist() == [30]
    assert agreement(run, truth) > 0.98


@pytest.mark.parametrize("k", [None, 4])
def test_cuts_of_unrelated_columns_are_called_arbitrary(k):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.normal(40, 9, 800), "spend": rng.lognormal(5, 1, 800)})
    assert cluster(frame, k=k).verdict.label.startswith("Arbitrary cuts")
    related = frame.assign(age=frame.age / 2 + 9 * np.log(frame.spend))
    assert cluster(related, k=k).verdict.label.startswith("Cuts")


def test_a_notice_gives_the_option_that_brings_a_column_back():
    frame = three_groups()[0]
    frame["home town"] = [f"town {i % 90}" for i in range(600)]
    frame["opted"] = np.random.default_rng(1).integers(2, size=600)
    notices = " ".join(cluster(frame).notices)
    assert "--kind 'home town=category'" in notices
    assert "--kind opted=number" in notices
    run = cluster(frame, kinds={"home town": "category", "opted": "number"})
    assert set(run.preparation["columns"]) == set(frame)


def test_the_values_of_a_count_are_no_natural_groups():
    rng = np.random.default_rng(0)
    quantity = rng.choice([1, 2, 3, 4, 6, 12], 4000, p=[0.55, 0.25, 0.13, 0.05, 0.015, 0.005])
    run = cluster(pd.DataFrame({"quantity": quantity, "price": rng.lognormal(1, 0.8, 4000)}))
    assert not run.verdict.label.startswith("Natural groups")


def test_many_copies_of_a_category_share_one_weight():
    frame, truth = three_groups()
    frame = frame.assign(**{f"c{j}": np.array(["u", "v", "w"])[truth] for j in range(24)})
    assert not cluster(frame).preparation["left_out"]
