"""`--embed` from the command line: what is embedded when, and by which model."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny_model as tiny
from declared import departures_of_run
from sklearn.metrics import adjusted_rand_score

from swarmcluster import open_run
from swarmcluster.flows.embedder import vectors
from swarmcluster.flows.embedder.libraries import library
from swarmcluster.flows.stages import embed

pytestmark = pytest.mark.usefixtures("hub")

FIT = "run texts.csv --text text --embed model"


@pytest.fixture
def frame():
    """The rows of texts.csv, whose first two are empty, beside a model."""
    tiny.write_model("model")
    texts, topics = tiny.short_texts(300)
    frame = pd.DataFrame({"text": ["", " ", *texts[2:]], "topic": topics})
    frame.to_csv("texts.csv", index=False)
    return frame


@pytest.fixture
def embedded(monkeypatch):
    """Every text that the model is given, in chunks of 64."""
    texts, encode = [], embed.encode
    monkeypatch.setattr(vectors, "_CHUNK_ROWS", 64)
    monkeypatch.setattr(
        embed, "encode", lambda some, model: texts.extend(some) or encode(some, model)
    )
    return texts


def test_documents_are_clustered_as_vectors_and_described_by_their_words(command, frame):
    printed = command(f"{FIT} -o run.zarr --json").stdout
    run = open_run("run.zarr")
    assert (run.method, run.estimator.metric) == ("ant", "cosine")
    assert run.labels[:2].tolist() == [-2, -2]
    assert len(run.profiles) <= 6  # a topic's ten words give it some structure of its own
    assert frame.topic[2:].groupby(run.labels[2:]).nunique().eq(1).all()
    for topic in run.topics["topics"]:
        words = tiny.TOPICS[frame.topic[topic["typical"][0]["row"]]]
        assert topic["keywords"][0].split()[0] in words
    assert not any("--embed" in notice for notice in run.notices)
    assert departures_of_run(Path("run.zarr").resolve()) == []
    assert "embedded by" in printed


def test_a_shared_opening_is_not_embedded(command, frame):
    openings = ["match goal " * 40, "bank loan " * 40]
    bodies = [f"{openings[i % 2]}\n{text} {text}" for i, text in enumerate(frame.text)]
    frame.assign(title=None, text=bodies)[2:].to_csv("texts.csv", index=False)
    command("run texts.csv --text title,text --embed model -o run.zarr --method bee -k 3")
    command("predict run.zarr texts.csv -o again.zarr")
    labels = open_run("run.zarr").labels
    assert adjusted_rand_score(frame.topic[2:], labels) > 0.9
    np.testing.assert_array_equal(open_run("again.zarr").labels, labels)
    assert open_run("again.zarr").monitoring["drifted"] == []
    one_topic = open_run("run.zarr").predict(pd.read_csv("texts.csv")[labels == 0])
    assert [one["change"] for one in one_topic.monitoring["drifted"]] == ["moved"]


def test_no_document_is_embedded_twice(command, frame, embedded, monkeypatch):
    command(f"{FIT} -o run.zarr --components 4 --method bee -k 3")
    assert len(embedded) == len(frame)
    embedded.clear()
    new = [f"{text} goal goal goal goal goal goal goal" for text in tiny.short_texts(5, 1)[0]]
    pd.DataFrame({"text": [*frame.text[:1:-1], *new]}).to_csv("texts.csv", index=False)
    command(f"{FIT} -o next.zarr --components 4 --previous run.zarr")
    assert embedded == new
    np.testing.assert_array_equal(
        open_run("next.zarr").labels[:-5], open_run("run.zarr").labels[:1:-1]
    )

    shutil.rmtree("model")
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    command("recut run.zarr -k 2 -o two.zarr")
    command("edit run.zarr -o four.zarr --split 0=2")
    assert [open_run(f"{name}.zarr").labels.max() for name in ("two", "four")] == [1, 3]


def test_an_interrupted_run_keeps_its_chunks_and_ends_as_on_any_workers(
    command, frame, embedded, monkeypatch
):
    counting = embed.encode

    def fail_in_the_third(texts, embedder):
        if len(embedded) > 64:
            raise RuntimeError("interrupted")
        return counting(texts, embedder)

    with monkeypatch.context() as patch:
        patch.setattr(embed, "encode", fail_in_the_third)
        with pytest.raises(RuntimeError, match="interrupted"):
            command(f"{FIT} -o run.zarr --method bee -k 3 --workers 1")
    command(f"{FIT} -o run.zarr --method bee -k 3 --workers 1")
    assert len(embedded) == len(frame)
    command(f"{FIT} -o whole.zarr --method bee -k 3 --workers 3")
    resumed, whole = (vectors.open_vectors(open_run(f"{n}.zarr").table) for n in ("run", "whole"))
    np.testing.assert_array_equal(resumed[:], whole[:])


def test_predict_uses_the_same_model_or_refuses(command, frame, disk, monkeypatch):
    Path("letters").mkdir()
    for row, text in enumerate(frame.text[2:42]):
        Path(f"letters/{row:02}.txt").write_text(text)
    command("run letters --embed model -o run.zarr --method bee -k 3")
    with monkeypatch.context() as patch:
        patch.chdir("letters")
        command("predict ../run.zarr ../texts.csv -o ../new.zarr")
    np.testing.assert_array_equal(open_run("new.zarr").labels[2:42], open_run("run.zarr").labels)
    tiny.write_model("model", seed=1)
    before = disk()
    assert "has changed" in command("predict run.zarr texts.csv -o other.zarr", 2).output
    assert disk() == before


def test_a_previous_run_of_another_model_is_matched_by_ids(command, frame, embedded):
    frame.rename_axis("id").to_csv("named.csv")
    tiny.write_model("other", graph=True)
    fit = "run named.csv --id id --text text -k 3"
    command(f"{fit} -o words.zarr")
    command(f"{fit} -o first.zarr --embed model --previous words.zarr")
    command(f"{fit} -o second.zarr --embed other --previous first.zarr")
    words, first, second = (open_run(f"{name}.zarr") for name in ("words", "first", "second"))
    assert (words.method, first.method, len(embedded)) == ("overlap", "ant", 2 * len(frame))
    assert words.labels.tolist() == first.labels.tolist() == second.labels.tolist()
    assert sum("add --embed" in notice for notice in words.notices) == 1
    refused = command(f"{FIT} -o third.zarr --previous second.zarr", 2)
    assert "another model" in refused.output
    assert len(embedded) == 2 * len(frame)


@pytest.mark.parametrize("dry", ["", "--dry-run"])
def test_what_cannot_be_embedded_is_refused_before_anything_is_written(
    command, frame, disk, monkeypatch, dry
):
    before = disk()
    for line, cause in {
        "run texts.csv --embed model": "--text",
        f"{FIT} --columns topic": "Leave one out",
        f"{FIT} --components 17": "only 16 values",
        f"{FIT} --scale standard": "as they are",
        "run texts.csv --text text --embed ./no/such/folder": "neither a folder",
    }.items():
        assert cause in command(f"{line} -o run.zarr {dry}", 2).output
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert ".[embed]" in command(f"{FIT} -o run.zarr {dry}", 2).output
    assert disk() == before


def test_the_budget_counts_the_model_where_it_is_loaded(command, frame):
    def stages(scheduler):
        line = f"{FIT} -o run.zarr --dry-run --json --workers 1 --scheduler {scheduler}"
        return json.loads(command(line).stdout)["stages"]["score"]

    small = stages("threads"), stages("processes")
    larger = {"embeddings.token_type_embeddings.weight": np.zeros((2**15, tiny.WIDTH), np.float32)}
    library("safetensors.numpy").save_file(tiny.bert_weights() | larger, "model/model.safetensors")
    tiny.change_settings("model/config.json", type_vocab_size=2**15)
    assert stages("threads")["driver_memory"] >= small[0]["driver_memory"] + 2**20
    assert stages("processes")["worker_memory"] >= small[1]["worker_memory"] + 2**20


def test_threads_and_processes_give_the_same_vectors(command, frame, monkeypatch):
    monkeypatch.setattr(vectors, "_CHUNK_ROWS", 64)
    found = []
    for scheduler in ("threads", "processes"):
        command(f"{FIT} -o {scheduler}.zarr --method bee -k 3 --workers 2 --scheduler {scheduler}")
        found.append(vectors.open_vectors(open_run(f"{scheduler}.zarr").table)[:])
    np.testing.assert_array_equal(*found)


def test_a_prompt_is_kept_for_predictions_and_makes_another_model(command, frame):
    def vectors_of(name):
        return vectors.open_vectors(open_run(f"{name}.zarr").table)[:]

    command(f"{FIT} -o run.zarr --method bee -k 3 --prompt 'goal '")
    command("predict run.zarr texts.csv -o new.zarr")
    frame.assign(text="goal " + frame.text).to_csv("prefixed.csv", index=False)
    command("run prefixed.csv --text text --embed model -o prefixed.zarr --method bee -k 3")
    np.testing.assert_array_equal(vectors_of("new"), vectors_of("run"))
    np.testing.assert_allclose(vectors_of("run")[2:], vectors_of("prefixed")[2:], atol=1e-5)
    assert not vectors_of("run")[:2].any()
    assert "another model" in command(f"{FIT} -o next.zarr --previous run.zarr", 2).output


def test_openings_that_many_documents_share_do_not_hide_their_subjects(command, frame):
    rng = np.random.default_rng(0)
    openings = [" ".join(rng.choice(tiny.VOCABULARY[3:], 40)) for _ in range(2)]
    texts = [f"{openings[row % 2]} {text}" for row, text in enumerate(frame.text[2:])]
    pd.DataFrame({"text": texts}).to_csv("texts.csv", index=False)
    command(f"{FIT} -o run.zarr --method bee -k {len(tiny.TOPICS)}")
    labels = open_run("run.zarr").labels
    assert adjusted_rand_score(frame.topic[2:], labels) > 0.95
    pd.DataFrame({"text": texts[:2]}).to_csv("two.csv", index=False)
    command("predict run.zarr two.csv -o two.zarr")
    np.testing.assert_array_equal(open_run("two.zarr").labels, labels[:2])


def test_embedded_texts_are_searched_by_their_vectors(frame, command):
    command(f"{FIT} -o run.zarr --method bee -k 3")
    run, text = open_run("run.zarr"), frame["text"][5]
    for found in (run.similar(text, n=1), run.duplicates(1e-4, rows=[text])):
        assert frame["text"][found["row"]].tolist() == [text]
    copies = frame["text"][2:].duplicated()
    assert set(copies.index[copies]) <= set(run.duplicates().query("not keep")["row"])


def test_exported_embeddings_give_the_same_clusters_without_the_model(frame, command):
    command(f"{FIT} -o run.zarr --method bee -k 3")
    command("export run.zarr vectors.parquet --vectors")
    command("run vectors.parquet -o again.zarr --metric cosine --method bee -k 3")
    run = open_run("run.zarr")
    np.testing.assert_array_equal(open_run("again.zarr").labels, run.labels)
    assert run.sample(9)["outlier_score"].notna().all()
