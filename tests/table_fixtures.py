from itertools import count
from types import SimpleNamespace

import pytest

from swarmcluster.clustering.core.workspace import MemoryWorkspace
from swarmcluster.flows.columns.encoder import Training
from swarmcluster.flows.columns.inference.layout import ColumnRules
from swarmcluster.flows.job import Job
from swarmcluster.flows.preparation.fit_transform import Fitted, fit_transform
from swarmcluster.flows.preparation.rows import open_prepared, original_rows
from swarmcluster.flows.stages import prepare
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.table.ingest import ingest


@pytest.fixture
def read(tmp_path):
    """Ingest paths, a frame or the text of a CSV file, in blocks of 64 rows."""
    numbers = count()

    def read(*given, like=None, block_rows=64, **options):
        if hasattr(given[0], "to_csv"):
            given = [given[0].to_csv(index=False)]
        if isinstance(given[0], str) and "\n" in given[0]:
            (tmp_path / "in.csv").write_bytes(given[0].encode())
            given = [tmp_path / "in.csv"]
        url = str(tmp_path / f".table{next(numbers)}")
        options = InputOptions(**options)
        rules = ColumnRules(options, like)
        return ingest(list(map(str, given)), url, rules, lambda _: block_rows)

    return read


@pytest.fixture
def ready():
    """Prepare a table; `stored` is a fitted transform."""

    def ready(table, stored=None, **options):
        workspace, settings = MemoryWorkspace(), Job.of(inputs="in", output="out", **options)
        if stored is None:
            fitted = fit_transform(Training(table, settings, workspace))
        else:
            fitted = Fitted(stored)
        parts = SimpleNamespace(
            table=table, generation=SimpleNamespace(workspace=lambda _: workspace)
        )
        if stored is None:
            preparation = prepare.apply_new(parts, fitted)
        else:
            preparation = prepare.apply_known(parts, fitted)
        transform, blocks = fitted.transform, parts.prepared
        prepared = open_prepared(table, transform.offset, blocks)
        original = original_rows(table, transform, prepared.selection)
        found = {"transform": transform, "original": original, "copied": bool(blocks["x"])}
        return SimpleNamespace(**prepared._asdict(), **preparation, **found)

    return ready


@pytest.fixture
def small_batches(monkeypatch):
    """Readers take little at a time, so that small files cross many batch boundaries."""
    for reader in ("delimited", "json_lines", "matrices", "parquet"):
        monkeypatch.setattr(f"swarmcluster.storage.readers.{reader}.BATCH_BYTES", 2000)
    monkeypatch.setattr("swarmcluster.storage.table.reading.FIRST_ROWS", 100)
    monkeypatch.setattr("swarmcluster.storage.table.reading.SMALL_BYTES", 0)
    monkeypatch.setattr("swarmcluster.storage.table.portions.SMALLEST", 500)
