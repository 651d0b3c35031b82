"""Write a table that is made from a run to a file or standard output, guarded as an export is."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import IO, Self

import pyarrow as pa

from swarmcluster.flows.results.export_target import check_replaceable
from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.flows.runtime.notices import log
from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.export import STANDARD_OUTPUT, heading_of, write_tables
from swarmcluster.storage.permissions import EVERYONE, Permissions


@dataclass(frozen=True)
class Target:
    """A file that may be written, or "-" for standard output, and who may read it."""

    file: str
    permissions: Permissions

    @classmethod
    def checked(
        cls,
        file: str | os.PathLike[str],
        runs: Sequence[StoredRun],
        names: Sequence[str],
        *,
        overwrite: bool,
    ) -> Self:
        """Check, before the work, the target of a table with these column `names` from `runs`.

        Without `overwrite`, it replaces only a file that we wrote with the same columns.
        """
        if (file := os.fspath(file)) == STANDARD_OUTPUT:
            return cls(file, EVERYONE)
        if not file.lower().endswith((".csv", ".parquet")):
            raise InputError(f"Cannot write {file}: name a .csv or .parquet file, or - to print.")

        def is_earlier(url: str, old: IO[bytes]) -> bool:
            """Whether a file is an earlier result of this kind."""
            heading = heading_of(url, old)
            return heading.names == list(names) and (heading.is_marked or heading.is_quoted)

        permissions = EVERYONE
        for run in runs:
            check_replaceable(run, file, is_earlier, overwrite=overwrite)
            permissions &= run.permissions(files.absolute(file))
        files.check_writable(files.absolute(file).rpartition("/")[0])
        return cls(file, permissions)

    def write(self, tables: Iterable[pa.Table]) -> None:
        """Write one or more tables of one schema, each as it comes, and log any notices."""
        for notice in write_tables(self.file, tables, self.permissions):
            log.warning("%s", notice)
