"""A reader inspects its file once, and a new format needs only `inspect` and `read`."""

import pickle
from dataclasses import FrozenInstanceError

import pyarrow as pa
import pytest
from input_forms import MATRICES, TABLES, customers

from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers.locations import open_readers
from swarmcluster.storage.readers.reader import READERS, Reader
from swarmcluster.storage.readers.schema import FileSchema

FORMS = TABLES | MATRICES


@pytest.mark.parametrize(
    "form", ["title", "Parquet", "JSON Lines", "JSON list", "workbook", "npy", "CSC", "Zarr group"]
)
def test_reading_changes_no_schema(form, tmp_path):
    (reader,), _ = open_readers([str(FORMS[form](customers(), tmp_path))], InputOptions())
    schema = reader.schema
    assert schema.n_rows == 300
    with pytest.raises(FrozenInstanceError):
        schema.n_rows = 0
    rows = pa.concat_tables(reader.batches())
    sent = pickle.loads(pickle.dumps(reader))
    assert sent.is_inspected
    assert pa.concat_tables(sent.batches()) == rows
    assert sent.schema == schema == reader.inspect()


def test_a_new_format_is_inspected_once(tmp_path, read, monkeypatch):
    monkeypatch.setitem(READERS, ".arrow", None)  # so that it is forgotten afterwards
    inspected = []

    class ArrowReader(Reader[FileSchema]):
        format = "Arrow"
        suffixes = (".arrow",)

        def inspect(self):
            inspected.append(self.file.name)
            with self.opened() as stream:
                return FileSchema(
                    self.file.name, n_rows=pa.ipc.open_file(stream).read_all().num_rows
                )

        def read(self, rows, log):
            with self.opened() as stream:
                yield pa.ipc.open_file(stream).read_all()

    rows = pa.table({"x": [0.5, 1.5, 4.0]})
    with pa.ipc.new_file(tmp_path / "a.arrow", rows.schema) as writer:
        writer.write_table(rows)
    assert read(tmp_path / "a.arrow").features[0]().tolist() == [[0.5], [1.5], [4.0]]
    assert inspected == ["a.arrow"]
