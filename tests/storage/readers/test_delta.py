"""Delta tables give their live rows at one version, or are refused by name."""

import json
import os
import shutil
import struct
import sys
import uuid
import zlib
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable, WriterProperties, write_deltalake

from swarmcluster import cluster
from swarmcluster.flows.dispatch import plan_job
from swarmcluster.flows.job import Job
from swarmcluster.flows.pipeline import run_plan
from swarmcluster.flows.results.summary import run_as_text
from swarmcluster.flows.run import Run
from swarmcluster.storage.errors import InputError

N = 120
ROWS = pa.table(
    {
        "id": np.arange(N),
        "x": np.random.default_rng(0).normal(np.arange(N) % 2 * 9),
        "home": [{"size": i / 7} for i in range(N)],
        "region": ["North/East 50%", None] * (N // 2),
        "day": pa.array(np.arange(N, dtype=np.int32) // 60).cast(pa.date32()),
    }
)


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows_of(table):
    rows = table.take(np.arange(table.n_rows), table.schema.names)
    return rows.sort_by("id").to_pylist()


def commit(*actions):
    version = DeltaTable("t").version() + 1
    Path(f"t/_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def first_action(kind):
    lines = Path(f"t/_delta_log/{0:020}.json").read_text().splitlines()
    return next(one[kind] for one in map(json.loads, lines) if kind in one)


def elsewhere(name):
    """A copy of the table in a store that only fsspec can read."""
    fsspec.filesystem("memory").put("t", f"/{name}/t", recursive=True)
    shutil.rmtree("t")
    return f"memory://{name}/t"


@pytest.mark.parametrize("settings", [{}, {"delta.columnMapping.mode": "name"}])
def test_live_rows_come_with_their_partitions(settings, read, tmp_path):
    write_deltalake("t", ROWS, partition_by=["region", "day"], configuration=settings)
    DeltaTable("t").delete("id < 10")
    DeltaTable("t").create_checkpoint()
    DeltaTable("t").delete("id >= 100")
    assert rows_of(read("t@v0")) == ROWS.flatten().to_pylist()
    for table in (read("t"), read(elsewhere(tmp_path.name))):
        assert rows_of(table) == ROWS[10:100].flatten().to_pylist()
        assert (table.sources, table.versions) == (["t"], {"t": 2})


def test_a_column_that_was_added_is_empty_in_earlier_files(read):
    write_deltalake("t", ROWS.select(["id"])[:20])
    write_deltalake("t", ROWS.select(["id", "x"])[20:], mode="append", schema_mode="merge")
    assert [row["x"] is None for row in rows_of(read("t"))] == [i < 20 for i in range(N)]


def test_an_excluded_partition_is_stored_nowhere(read):
    write_deltalake("t", ROWS, partition_by="region")
    stored = Path(read("t", exclude="region").url).rglob("*")
    assert not any(b"North" in file.read_bytes() for file in stored if file.is_file())


def test_rows_that_a_deletion_vector_marks_are_not_read(read, small_batches, tmp_path):
    write_deltalake(
        "t",
        ROWS.drop_columns("region").append_column("region", [["a b%"] * N]),
        partition_by="region",
        configuration={"delta.enableDeletionVectors": "true"},
        writer_properties=WriterProperties(max_row_group_size=20),
    )
    gone, name = [0, 7, *range(20, 41), *range(100, N)], uuid.UUID(int=7)
    # One Roaring bitmap with one container, which is an array.
    head = struct.pack("<IQIIIHHI", 1681511377, 1, 0, 12346, 1, 0, len(gone) - 1, 16)
    bitmap = head + np.array(gone, "<u2").tobytes()
    framed = struct.pack(f">BI{len(bitmap)}sI", 1, len(bitmap), bitmap, zlib.crc32(bitmap))
    Path(f"t/deletion_vector_{name}.bin").write_bytes(framed)
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 19 + "7", "offset": 1}
    vector |= {"sizeInBytes": len(bitmap), "cardinality": len(gone)}
    added = first_action("add")
    commit(
        {"remove": {"path": added["path"], "dataChange": True}},
        {"add": added | {"deletionVector": vector}},
    )
    for table in (read("t"), read(elsewhere(tmp_path.name))):
        assert [row["id"] for row in rows_of(table)] == sorted({*range(N)} - {*gone})


@pytest.mark.parametrize("feature", ["hologram", "variantShredding", "shallow clone"])
def test_what_cannot_be_honoured_is_refused_by_name(feature, read):
    write_deltalake("t", ROWS)
    if feature == "shallow clone":
        commit({"add": first_action("add") | {"path": Path("other.parquet").absolute().as_uri()}})
    else:
        names = [feature, "variantType"]
        versions = {"minReaderVersion": 3, "minWriterVersion": 7}
        commit({"protocol": versions | {"readerFeatures": names, "writerFeatures": names}})
    with pytest.raises(InputError, match=feature):
        read("t")


def test_the_missing_extra_is_named(read, monkeypatch):
    os.makedirs("t/_delta_log")
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match=r'pip install "\.\[delta\]"'):
        read("t")


def test_a_run_reads_the_version_that_it_started_with():
    write_deltalake("t", ROWS)
    job = Job.of(inputs="t", output="run", method="bee", k=2)
    plan, first = plan_job(job), DeltaTable("t")
    DeltaTable("t").delete("id < 10")
    run = Run(run_plan(plan))
    assert len(run.labels) == N
    assert "version 0 of t" in run_as_text(run)
    assert plan_job(job).key() != plan.key()
    pd.testing.assert_frame_equal(cluster(first, method="bee", k=2).to_pandas(), run.to_pandas())
