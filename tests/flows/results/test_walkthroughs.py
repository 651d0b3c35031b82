"""Runs the code blocks of docs/walkthroughs.md, and checks what a user would pass on."""

import io
import re
import shlex
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
from cytometer import write_fcs
from samples import purchases, same_partition
from typer.testing import CliRunner

from swarmcluster import open_run
from swarmcluster.cli.commands import app

PAGE = (Path(__file__).parents[3] / "docs/walkthroughs.md").read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))
    monkeypatch.delenv("PREFECT_API_URL", raising=False)


def blocks(heading):
    section = PAGE.partition(f"\n## {heading}")[2].partition("\n## ")[0]
    return re.findall(r"```(\w+)\n(.*?)```", section, re.S)


def follow(steps):
    for language, code in steps:
        if language == "toml":
            Path("segments.toml").write_text(code)
        elif language == "python":
            exec(code, {})
        else:
            for program, *arguments in map(shlex.split, code.splitlines()):
                result = CliRunner().invoke(app, arguments, catch_exceptions=False)
                assert (program, result.exit_code) == ("swarmcluster", 0), result.output


@pytest.fixture
def s3(monkeypatch, caplog):
    from moto.server import ThreadedMotoServer

    caplog.set_level("ERROR", "werkzeug")
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint})
    yield fsspec.filesystem("s3")
    fsspec.get_filesystem_class("s3").clear_instance_cache()
    server.stop()


def upload(s3, log):
    for year, part in log.groupby(log["time"].dt.year):
        part.to_parquet(buffer := io.BytesIO(), index=False)
        s3.pipe_file(f"shop/orders/year={year}/part-0.parquet", buffer.getvalue())


def test_customer_segments(s3):
    log, people = purchases(300)
    steps = blocks("Customer segments")
    s3.mkdir("shop")
    s3.pipe_file("shop/customers.csv", people[:250].to_csv(index=False).encode())
    upload(s3, log)
    follow(steps[:2])
    first = open_run("s3://shop/segments")
    was = pd.Series(first.labels, first.ids)

    # A customer who had left comes back with a day's purchases like a year's of a regular one.
    back, regular = people.groupby("kind")["customer_id"].first()[["lapsed", "regular"]]
    day = log[log["customer_id"] == regular].assign(customer_id=back, time=pd.Timestamp("2026"))
    upload(s3, log := pd.concat([log, day]))
    follow(steps[2:])
    now = pd.read_parquet("segments.parquet").set_index("customer_id")["cluster"]
    assert same_partition(was[people["customer_id"]], people["kind"])
    assert was.index[was != now[was.index]].tolist() == [back]
    assert pd.read_parquet("moved.parquet")["customer_id"].tolist() == [back]
    profiles = pd.read_csv("profiles.csv")
    spend = log.groupby("customer_id")["amount"].sum().groupby(now).mean()
    assert profiles["total_amount mean"].tolist() == pytest.approx(spend.tolist())
    assert set(profiles["kind top"]) == set(people["kind"])
    assert "of 300 IDs moved" in Path("segments.html").read_text(encoding="utf-8")


def test_topics(stories):
    frame = stories(240).drop(columns="topics")
    frame.loc[120:179, "text"] = frame["text"][:60].to_numpy()
    frame["created"] = pd.date_range("2024-01-01", periods=240).strftime("%d/%b/%y")
    frame.to_json("stories.jsonl", orient="records", lines=True)
    stories(13, seed=1)[:12].to_json("today.jsonl", orient="records", lines=True)
    rng, subject = np.random.default_rng(0), np.arange(240) % 6
    centres = rng.normal(size=(3, 48)).repeat(2, axis=0) + 0.7 * rng.normal(size=(6, 48))
    vectors = centres[subject] + 0.2 * rng.normal(size=(240, 48))
    frame.assign(embedding=list(vectors.astype("f4"))).to_parquet("embedded.parquet")
    follow(blocks("Topics"))

    labels, long = open_run("topics.zarr").labels, pd.read_csv("topics.csv")
    assert same_partition(labels[:-1], subject[:-1])
    assert set(long.query("id == 's239'")["cluster"]) == {labels[0], labels[2]}
    assert "Topic tree" in Path("topics.html").read_text(encoding="utf-8")
    assert "Shares by created" in Path("topics.html").read_text(encoding="utf-8")
    assert set(pd.read_csv("quarters.csv")["group"]) == {"2024-Q1", "2024-Q2", "2024-Q3"}
    assert same_partition(open_run("broad.zarr").labels[:-1], subject[:-1] // 2)
    today = pd.read_csv("today.csv")
    assert today["cluster"].tolist() == labels[:12].tolist()
    assert not today["far"].any()
    dense = pd.read_csv("dense.csv")
    assert same_partition(dense["cluster"], subject)
    assert dense["text"].tolist() == frame["text"].tolist()
    keywords = {t["cluster"]: t["keywords"] for t in open_run("dense.zarr").topics["topics"]}
    assert "football" in keywords[dense["cluster"][0]]
    assert same_partition(open_run("dense-broad.zarr").labels, subject // 2)


def test_cytometry():
    rng, n = np.random.default_rng(0), 5_000
    levels = rng.choice([0.6, 4.0], (5, 14))
    population = rng.integers(4, size=6 * n)
    population[2 * n : 2 * n + 30] = 4
    counts = 5 * np.sinh(levels[population] + 0.3 * rng.normal(size=(6 * n, 14)))
    Path("donors").mkdir()
    for donor, cells in enumerate(np.split(counts.astype("f4"), 6)):
        frame = pd.DataFrame(cells, columns=[f"Nd{142 + j}Di=CD{j}" for j in range(14)])
        frame = frame.assign(Time=np.arange(n) * 0.37)[rng.permutation([*frame, "Time"])]
        write_fcs(f"donors/donor{donor}.fcs", frame, frame.columns)
    sheet = {"file": [f"donor{i}.fcs" for i in range(6)], "condition": ["ref", "stim"] * 3}
    pd.DataFrame(sheet | {"patient": [1, 1, 2, 2, 3, 3]}).to_csv("samples.csv", index=False)
    follow(blocks("Cytometry"))

    cells = pd.read_parquet("cells.parquet")
    assert same_partition(cells["cluster"], population)
    number = cells["cluster"][2 * n]
    rare = pd.read_csv("abundance.csv").query(f"cluster == {number} and measure == 'share'")
    assert rare["value"].tolist() == pytest.approx([0, 0, 0.006, 0, 0, 0])
    assert rare["group"].iloc[2].endswith("donor2.fcs")
    assert set(pd.read_csv("differences.csv")["group"]) == {"ref", "stim"}
    assert cells["event"].tolist() == 6 * list(range(n))
    assert f'id="cluster-{number}"' in Path("cells.html").read_text(encoding="utf-8")


def test_curating_a_training_set():
    rng = np.random.default_rng(0)
    topic = np.repeat(range(4), [900, 200, 100, 80])
    x = rng.normal(size=(4, 48))[topic] + 0.4 * rng.normal(size=(len(topic), 48))
    x[:5] = rng.normal(size=(5, 48))  # junk
    x[-10:] = x[-20:-10] + 0.01 * rng.normal(size=(10, 48))  # copies
    texts = np.array(["card lost", "loan rate", "branch hours", "app crash"])[topic]
    ids = np.array([f"p{i}" for i in range(len(x))])
    pool = pd.DataFrame({"id": ids, "text": texts, "embedding": list(x.astype("f4"))})
    pool.to_parquet("pool.parquet")
    test = pool.iloc[[-1, -30, 50]].assign(id=["t0", "t1", "t2"])
    test.iat[2, 2] = -test.iat[2, 2]
    test.to_parquet("test.parquet")
    follow(blocks("Curating"))

    assert pd.read_csv("copies.csv").query("not keep")["id"].tolist() == ids[-10:].tolist()
    assert pd.read_csv("leaks.csv")["query"].tolist() == ["t0", "t1"]
    assert set(pd.read_csv("scores.csv").nlargest(5, "outlier_score")["id"]) == set(ids[:5])
    train = pd.read_csv("train.csv")
    assert train["text"].value_counts().tolist() == [50] * 4
    assert not train["id"].isin([*ids[:5], *ids[-11:], ids[-30]]).any()
