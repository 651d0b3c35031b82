"""What users pass on: exact, in input order, safe in a spreadsheet, and never half written."""

import csv
import io
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from input_forms import customers

from swarmcluster import open_run
from swarmcluster.flows import Job, run_job
from swarmcluster.flows.export import export, export_profiles
from swarmcluster.storage.errors import InputError, StoreError
from swarmcluster.storage.export import write_tables

HOSTILE = ["=1+1", "+SUM(A1)", "-2+3", "@x", " =1", "\t=1", "-5", "+1.5e3", 'a,"b"\n', "x;=1", ""]


@pytest.fixture(scope="module")
def frame():
    frame = customers().assign(cluster="mine")
    frame.loc[: len(HOSTILE) - 1, "customer_id"] = HOSTILE
    frame.loc[20, ["income", "age"]] = np.nan
    return frame


@pytest.fixture(scope="module")
def run(frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    (folder / "in").mkdir()
    frame[:100].to_parquet(folder / "in" / "a.parquet")
    frame[100:].to_parquet(folder / "in" / "b.parquet")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("swarmcluster.clustering.core.rows._MOST_ROWS", 128)
        job = Job(
            inputs=folder / "in", output=folder / "run", method="fuzzy", k=3, id="customer_id"
        )
        return run_job(job)


def rows_of(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def test_parquet_is_exact_and_in_order(run, frame, tmp_path):
    assert export(run, tmp_path / "out.parquet", columns=["*"]) == []
    out = pd.read_parquet(tmp_path / "out.parquet")
    assert list(out)[:4] == ["customer_id", "cluster", "cluster_1", "weight_1"]
    np.testing.assert_array_equal(out.cluster, run.labels)
    assert (out.cluster[20], np.isnan(out.distance[20])) == (-2, True)
    assert out.source.tolist() == ["a.parquet"] * 100 + ["b.parquet"] * 200
    carried = out.drop(columns="cluster").rename(columns={"cluster_input": "cluster"})
    pd.testing.assert_frame_equal(carried[list(frame)], frame)


def test_standard_output_is_exact(run, frame, capsysbinary):
    assert export(run, "-") == []
    rows = rows_of(capsysbinary.readouterr().out.decode())
    assert [row[0] for row in rows[1:]] == list(frame.customer_id)


def test_a_csv_file_runs_no_formula(run, tmp_path):
    (notice,) = export(run, tmp_path / "out.csv", columns=["Balance"])
    text = (tmp_path / "out.csv").read_bytes().decode()
    rows = rows_of(text)
    assert [row[0] for row in rows[1:12]] == ["'" + one for one in HOSTILE[:6]] + HOSTILE[6:]
    assert notice.startswith("6 values")
    assert '"x;=1"' in text
    assert min(float(row[-1]) for row in rows[1:]) < 0


def test_column_names_are_escaped_too(tmp_path):
    write_tables(str(tmp_path / "out.csv"), [pa.table({"=a": [1], "b": [["=x"]]})])
    assert rows_of((tmp_path / "out.csv").read_text()) == [["'=a", "b"], ["1", '["=x"]']]


def test_the_long_table(run, frame, tmp_path):
    export(run, tmp_path / "long.parquet", long=True)
    lines = pd.read_parquet(tmp_path / "long.parquet")
    assert list(lines)[:3] == ["customer_id", "cluster", "weight"]
    totals = lines.groupby("customer_id", sort=False).weight.sum()
    assert list(totals.index) == list(frame.customer_id)
    np.testing.assert_allclose(totals, np.arange(300) != 20, atol=1e-5)


def test_profiles(run, tmp_path):
    export_profiles(run, tmp_path / "profiles.csv")
    profiles = pd.read_csv(tmp_path / "profiles.csv")
    assert (len(profiles), profiles.rows.sum()) == (3, 299)
    assert profiles["income mean"].min() > 1000


def test_rows_are_numbered_if_they_have_no_id(tmp_path):
    customers()[["age", "income"]].to_csv(tmp_path / "in.csv", index=False)
    run = run_job(Job(inputs=tmp_path, output=tmp_path / "run", method="fuzzy", k=3))
    for _ in range(2):  # the first export lies in the input folder, but was no input
        export(run, tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["row"].to_pylist() == list(range(300))


def test_targets_that_are_refused(run, tmp_path):
    source = f"{run.job.inputs[0]}/a.parquet"
    os.symlink(source, tmp_path / "link.parquet")
    before = pq.read_table(source)
    for target, message in [
        (source, "an input of the run"),
        (tmp_path / "link.parquet", "an input of the run"),
        (f"{run.url}/out.csv", "inside the run"),
        (tmp_path / "out.xlsx", r"\.csv or \.parquet"),
    ]:
        with pytest.raises(InputError, match=message):
            export(run, target)
    with pytest.raises(InputError, match="Did you mean 'income'"):
        export(run, tmp_path / "out.csv", columns=["incom"])
    assert os.listdir(tmp_path) == ["link.parquet"]
    assert pq.read_table(source).equals(before)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failed_export_leaves_the_old_file(name, tmp_path):
    def tables():
        yield pa.table({"a": [1]})
        raise StoreError("A chunk is missing.")

    (tmp_path / name).write_text("old")
    with pytest.raises(StoreError, match="chunk"):
        write_tables(str(tmp_path / name), tables())
    assert (os.listdir(tmp_path), (tmp_path / name).read_text()) == ([name], "old")


def test_export_to_a_url(run, tmp_path):
    url = f"memory://{tmp_path.name}/out.csv"
    export(run, url)
    assert len(pd.read_csv(url)) == 300


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_only_an_earlier_export_is_replaced(name, run, tmp_path):
    file = tmp_path / name
    read, write = getattr(pd, f"read_{file.suffix[1:]}"), f"to_{file.suffix[1:]}"
    other_runs = {"id": ["a"], "cluster": [0], "distance": [1.0], "size": [2]}
    results = {"row": [0], "cluster": [0], "distance": [1.0], "far": [True]}
    write_tables(str(file), [pa.table(other_runs if name.endswith("parquet") else results)])
    export(run, file, long=True)
    export_profiles(run, file)
    export(run, file, columns=["*"])
    exported = read(file)
    getattr(exported, write)(file, index=False)  # with no mark, as version 0.1.0 wrote it
    export(run, file)

    for mine in (
        exported.assign(notes="mine"),
        exported.iloc[:, :2],
        exported.assign(cluster=exported.cluster.mask(exported.index == 299, 7)),
        pd.DataFrame(other_runs),
        None,
    ):
        file.write_bytes(b"\xff\x00") if mine is None else getattr(mine, write)(file, index=False)
        before = file.read_bytes()
        for call in (export, export_profiles):
            with pytest.raises(InputError, match="not an earlier export"):
                call(run, file)
        assert file.read_bytes() == before
    export(run, file, overwrite=True)
    assert len(read(file)) == 300


@pytest.mark.parametrize("form", [{}, {"long": True}, {"profiles": True}])
@pytest.mark.parametrize("column", ["notes", "age", "cluster_name", "cluster_9", "profit share"])
def test_quoted_headings_prove_nothing(form, column, run):
    run.export("out.csv", **form)
    run.export("out.csv", **form)
    mine = pd.read_csv("out.csv").assign(**{column: 7})
    mine.to_csv("out.csv", index=False, quoting=csv.QUOTE_NONNUMERIC)
    with pytest.raises(InputError, match="not an earlier export"):
        run.export("out.csv", **form)


def test_a_table_that_inherits_the_mark_is_no_export(run, tmp_path):
    export(run, file := tmp_path / "out.parquet")
    marked = pq.read_table(file).replace_schema_metadata(pq.read_metadata(file).metadata)
    pq.write_table(marked.append_column("notes", marked["cluster"]), file, store_schema=True)
    with pytest.raises(InputError, match="not an earlier export"):
        export(run, file)


@pytest.mark.parametrize("is_an_export", [False, True])
def test_an_input_is_never_replaced_even_after_a_move(is_an_export, run, tmp_path):
    (old := tmp_path / "old").mkdir()
    for name in ("in.csv", "new.csv"):
        export(run, old / name, columns=["age"])
        if not is_an_export:
            customers().to_csv(old / name, index=False)
    model = run_job(
        Job(inputs=old / "in.csv", output=old / "run", method="bee", k=2, columns="age")
    )
    model.predict(old / "new.csv", output=old / "predicted")
    for _ in range(2):
        export(model, tmp_path / "in.csv")
    moved = old.rename(tmp_path / "moved")
    for stored, name in [("run", "in.csv"), ("predicted", "in.csv"), ("predicted", "new.csv")]:
        with pytest.raises(InputError, match="an input of the run"):
            export(open_run(moved / stored), moved / name, overwrite=True)


def test_a_page_that_quotes_a_report_is_not_replaced(run, tmp_path):
    page = "<html>" + "<p>My notes</p>" * 20 + '<meta name="generator" content="swarmcluster">'
    (file := tmp_path / "notes.html").write_text(page)
    with pytest.raises(InputError, match="not a report"):
        run.report(file)
    assert file.read_text() == page
