"""From files of documents to topics, through the command line."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas
import pytest
from documents import LANGUAGES, documents
from samples import same_partition
from typer.testing import CliRunner

from swarmcluster import open_run
from swarmcluster.cli.commands import app

RUN = "run docs.jsonl -o run.zarr --id id --text text --method overlap"


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PREFECT_API_URL", "")


def command(line, code=0):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def save(texts, path="docs.jsonl", **columns):
    frame = pandas.DataFrame({"id": [f"d{i}" for i in range(len(texts))], "text": texts, **columns})
    frame.to_json(path, orient="records", lines=True)
    return frame


def check_topics(run, texts, truth, language="english"):
    """Each topic's keywords are whole words of its subject, and its typical documents its own."""
    assert same_partition(run.labels[run.labels >= 0], truth[run.labels >= 0])
    for topic in run.topics["topics"]:
        (subject,) = set(truth[run.labels == topic["cluster"]])
        assert set(topic["keywords"][:6]) <= set(LANGUAGES[language][0][subject].split())
        assert topic["size"] == (run.labels == topic["cluster"]).sum()
        assert len({one["text"] for one in topic["typical"]}) == 3
        for one in topic["typical"]:
            assert run.labels[one["row"]] == topic["cluster"]
            assert one["id"] == run.ids[one["row"]]
            assert texts[one["row"]].startswith(one["text"])


@pytest.mark.parametrize("language", LANGUAGES)
def test_topics_have_readable_keywords(language):
    texts, truth = documents(language=language)
    save(texts)
    printed = command(RUN).stdout
    run = open_run("run.zarr")
    check_topics(run, texts, truth, language)
    assert all(topic["keywords"][0].lower() in printed.lower() for topic in run.topics["topics"])


@pytest.mark.parametrize(
    "method", ["ant", "bee", "fuzzy", "som", "overlap --set variant=paper --set linkage=osam"]
)
def test_every_method_clusters_text(method):
    texts, truth = documents()
    save(texts)
    command(f"{RUN} -k 3 --method {method}")
    run = open_run("run.zarr")
    check_topics(run, texts, truth)
    assert bool(run.topics["tree"]) == ("overlap" in method)


def test_a_topic_need_not_be_sampled_in_every_block(small_blocks, monkeypatch):
    monkeypatch.setattr("swarmcluster.flows.describe.topics._MOST_READ", 16)
    monkeypatch.setattr("swarmcluster.flows.describe.topics._FEWEST_READ", 16)
    texts, truth = documents(1500)
    save(texts)
    command(f"{RUN} -k 3")
    check_topics(open_run("run.zarr"), texts, truth)


def test_all_containers_of_text_agree():
    texts, truth = documents(60)
    frame = save(texts)
    frame.to_csv("docs.csv", index=False)
    frame.to_parquet("docs.parquet")
    Path("folder").mkdir()
    for i, text in enumerate(texts):
        Path(f"folder/{i:03}.txt").write_text(text)
    for i, source in enumerate(["docs.csv --text text", "docs.parquet --text text", "folder"]):
        command(f"run {source} -o {i}.zarr --method overlap -k 3")
        np.testing.assert_array_equal(open_run(f"{i}.zarr").labels, open_run("0.zarr").labels)
    check_topics(open_run("2.zarr"), texts, truth)


def test_empty_documents_are_set_aside_and_copies_shown_once(small_blocks):
    texts, truth = documents(900)
    texts[:300], texts[[400, 500, 899]] = "", [None, " \n", "the 12"]
    texts[600:890], truth[600:890] = texts[600], truth[600]
    save(texts)
    assert "303 of 900 rows were set aside" in command(f"{RUN} -k 3").stderr
    run = open_run("run.zarr")
    assert np.flatnonzero(run.labels == -2).tolist() == [*range(300), 400, 500, 899]
    check_topics(run, texts, truth)

    save(["", "12"])
    assert "Every document is empty" in command(RUN.replace("run.zarr", "b.zarr"), 2).stderr


def test_a_story_on_sport_and_finance_joins_both():
    texts, truth = documents()
    story = (
        "The football league sold shares in its stadium to a bank. Investors expect a dividend, "
        "while the coach wants the profit spent on a striker before the next match."
    )
    save([*texts, story], truth=[*([topic] for topic in truth), ["sport", "finance"]])
    command(f"{RUN} -k 3 --truth truth")
    run = open_run("run.zarr")
    both = {run.labels[:-1][truth == topic][0] for topic in ("sport", "finance")}
    command("export run.zarr long.csv --long")
    long = pandas.read_csv("long.csv")
    assert len(long) == len(texts) + 2
    assert set(long[long.id == "d150"].cluster) == both
    assert long[long.id == "d150"].weight.tolist() == pytest.approx([0.5, 0.5], abs=0.15)
    assert sum(topic["members"] - topic["size"] for topic in run.topics["topics"]) == 1
    assert run.metrics["f_measure"] == run.metrics["bcubed_f"] == 1


def test_predict_and_recut():
    texts, truth = documents()
    save(texts)
    command(f"{RUN} -k 3")
    run, (new, new_truth) = open_run("run.zarr"), documents(30, seed=1)
    save([*texts, *new, "wholly unknown vocabulary"], "new.jsonl")
    command("predict run.zarr new.jsonl -o new.zarr")
    labels = open_run("new.zarr").labels
    np.testing.assert_array_equal(labels[:150], run.labels)
    assert same_partition(labels[:-1], [*truth, *new_truth])
    assert labels[-1] == -2
    save(new[:1], "one.jsonl")
    command("predict run.zarr one.jsonl -o one.zarr")
    assert sorted(topic["size"] for topic in open_run("one.zarr").topics["topics"]) == [0, 0, 1]

    command("recut run.zarr -k 6 -o six.zarr")
    topics, tree = (open_run("six.zarr").topics[part] for part in ("topics", "tree"))
    assert len(topics) == 6
    assert (tree[-1]["clusters"], tree[-1]["size"]) == (list(range(6)), 150)
    for topic in topics:
        assert topic["parents"]
        assert all({"cluster": topic["cluster"]} in tree[p]["children"] for p in topic["parents"])
    assert all(node["keywords"] for node in tree)
    json.dumps([topics, tree])


def test_users_own_embeddings():
    texts, truth = documents()
    rng = np.random.default_rng(0)
    subjects = rng.normal(size=(3, 384))[np.unique(truth, return_inverse=True)[1]]
    vectors = 3 + subjects + rng.normal(size=(150, 384))
    save(texts, vector=vectors.tolist()).to_parquet("docs.parquet")
    command("run docs.parquet -o bare.zarr --id id --method overlap")
    assert same_partition(open_run("bare.zarr").labels, truth)
    command("run docs.parquet -o run.zarr --id id --method overlap --text text --columns vector")
    check_topics(open_run("run.zarr"), texts, truth)


def test_several_columns_without_their_footers_and_stop_words():
    texts, truth = documents(150)
    rng = np.random.default_rng(0)
    footers = ["Wombats " * 12, "Please consider the otters and herons before you print this mail."]
    titles = [text.split()[0] for text in texts]
    bodies = [f"{text} {rng.choice(['Acme ACME', 'Gold Plans'])}" for text in texts]
    frame = save([f"{body}\n{rng.choice(footers)}" for body in bodies], title=[None, *titles[1:]])
    command(f"{RUN} -k 3 --text title,text --stop-words 'acme, gold plan,Goals'")
    run = open_run("run.zarr")
    assert same_partition(run.labels, truth)
    assert run.preparation["columns"] == ["title", "text"]
    said = " ".join(word for topic in run.topics["topics"] for word in topic["keywords"]).lower()
    assert not any(word in said for word in ("acme", "gold", "goal", "otters", "wombats"))
    np.testing.assert_array_equal(run.predict(frame.rename(columns=str.upper)).labels, run.labels)
    only_titles = frame.assign(title=texts, text=None)
    np.testing.assert_array_equal(run.predict(only_titles).labels, run.labels)
    with pytest.raises(ValueError, match="lacks 'title'"):
        run.predict(frame.drop(columns="title"))
