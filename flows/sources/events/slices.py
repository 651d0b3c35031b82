"""Arrow tables in a run's workspace, many in one file, of which a task fetches just one."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import google_crc32c
import pyarrow as pa

from swarmcluster.storage import files
from swarmcluster.storage.errors import DamageError
from swarmcluster.storage.table.writer import as_bytes, from_bytes


class Slice(NamedTuple):
    """One table in a file."""

    url: str
    start: int
    stop: int
    checksum: int
    n_rows: int

    def read(self) -> pa.Table:
        """Fetch the table, or raise DamageError."""
        with files.explained("read", self.url):
            fs, path = files.filesystem(self.url)
            data = fs.cat_file(path, start=self.start, end=self.stop)
        if google_crc32c.value(data) != self.checksum:
            raise DamageError(self.url, "damaged: its checksum is wrong")
        return from_bytes(data)


def write_slices(url: str, tables: Sequence[pa.Table]) -> list[Slice]:
    """Store tables in one file."""
    encoded = [as_bytes(table) for table in tables]
    files.put(url, *encoded)
    return [
        Slice(url, stop - len(data), stop, google_crc32c.value(data), len(table))
        for table, data, stop in zip(tables, encoded, accumulate(map(len, encoded)), strict=True)
    ]
