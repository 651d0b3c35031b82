"""Export a run's clusters into a copy of the AnnData file that the run was made from."""

import hashlib
import re
from contextlib import suppress
from typing import IO, Any

import numpy as np
import pandas as pd

from swarmcluster.clustering.core.rows import read
from swarmcluster.flows.columns.inference.layout import ColumnRules
from swarmcluster.flows.record.outputs import LEVELS
from swarmcluster.flows.results.curation.outliers import Scores, score_heading
from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.storage import files, temporary
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.export import MARK, free_name
from swarmcluster.storage.extras import import_extra
from swarmcluster.storage.permissions import Permissions
from swarmcluster.storage.readers import annotated
from swarmcluster.storage.readers.annotated import AnnDataReader, AnnDataZarrReader
from swarmcluster.storage.readers.exclusion import is_excluded
from swarmcluster.storage.readers.locations import fingerprint, open_readers
from swarmcluster.storage.replacing import replacing_file
from swarmcluster.storage.store.arrays import Array
from swarmcluster.storage.table.ingest import ingest
from swarmcluster.storage.table.stored import Table

_INSTEAD = "Export to .csv or .parquet instead."
# How Scanpy ties an entry of `uns` to a column of `obs`, whose categories that entry may list.
_SCANPY_AFFIX = re.compile(r"^dendrogram_|_(colors|sizes|categories)$")
_GROUPED_BY = ("params/groupby", "groupby", "groups")


def export_anndata(
    run: StoredRun, file: str, permissions: Permissions, scores: Scores
) -> list[str]:
    """Copy the run's input AnnData to `file`, with the clusters added to `obs`; return notices.

    Raises InputError if the input is gone, or its cells or values have changed since the run.
    """
    reader = _only_input(run, file)
    is_untouched = fingerprint([reader.file.url]) == run.record["fingerprint"]
    if not is_untouched and not _has_same_cells(run, reader.file.url):
        raise InputError(
            f"Cannot export to {file}: the cells or values in {reader.file.url} have changed since "
            "the run. Run it again, or export to .csv or .parquet."
        )
    h5py = import_extra("h5py", "bio", "AnnData")
    with (
        replacing_file(files.absolute(file), permissions) as draft,
        annotated.using_anndata() as anndata,
    ):
        _copy(reader, draft, run, h5py)
        with h5py.File(draft, "r+") as root:
            columns: dict[str, Any] = _columns(run)
            if scores is not None:
                columns[score_heading(root["obs"])] = np.concatenate([read(one) for one in scores])
            notices = _add_to_obs(root, columns, anndata)
            root.attrs[MARK] = _mark(root)
            return notices


def is_anndata_export(stream: IO[bytes]) -> bool:
    """Whether an .h5ad file is an export to which nothing has been added."""
    with suppress(OSError), import_extra("h5py", "bio", "AnnData").File(stream) as root:
        return str(root.attrs.get(MARK)) == _mark(root)
    return False


def _mark(root: Any) -> str:
    """A hash of the names of a file's parts. One that is changed in place keeps its attributes."""
    names: list[str] = []
    root.visit(names.append)
    return hashlib.sha256("\n".join(sorted(names)).encode()).hexdigest()


def _only_input(run: StoredRun, file: str) -> AnnDataReader:
    """Open the one AnnData that the run was made from, or raise InputError if there is none.

    `file` is the export's target, for the message.
    """
    if annotated.ID in run.table.excluded:
        raise InputError(
            f"Cannot export to {file}: an AnnData needs its cells' names, and they are in "
            f"--exclude. {_INSTEAD}"
        )
    if len(run.table.sources) > 1 or annotated.ID not in run.table.schema.names:
        raise InputError(
            f"Cannot export to {file}: that is a copy of the input, which was not one AnnData "
            f"file. {_INSTEAD}"
        )
    try:
        readers = open_readers(run.job.inputs, run.job)[0]
    except InputError:
        readers = []
    # Earlier exports may have joined it in an input folder.
    name = run.table.sources[0].rpartition("/")[2]
    same = [one for one in readers if one.file.url.rpartition("/")[2] == name]
    if len(same) != 1 or not isinstance(same[0], AnnDataReader):
        raise InputError(
            f"Cannot export to {file}: that is a copy of the input, and {name} is gone from "
            f"{run.job.inputs[0]}. {_INSTEAD} For an AnnData in memory, set "
            'adata.obs["cluster"] = run.to_pandas()["cluster"].'
        )
    return same[0]


def _has_same_cells(run: StoredRun, url: str) -> bool:
    """Whether the AnnData at `url` still has the cell IDs and the values that the run clustered."""
    then = run.table
    with temporary.folder() as folder:
        try:
            now = ingest([url], folder, ColumnRules(run.job, then.layout), then.block_rows)
        except InputError:
            return False
        return now.sizes == then.sizes and all(
            _is_same_block(now, then, block) for block in range(len(now.sizes))
        )


def _is_same_block(now: Table, then: Table, block: int) -> bool:
    """Whether one block of rows has the same cell IDs and feature values in both tables."""
    if not now.read(block, [annotated.ID]).equals(then.read(block, [annotated.ID])):
        return False
    if not (now.features and then.features):
        return True
    a = now.features[block]()
    b = then.features[block]()
    pairs = [(a.indptr, b.indptr), (a.indices, b.indices), (a.data, b.data)] if now.sparse else []
    return all(np.array_equal(*pair, equal_nan=True) for pair in pairs or [(a, b)])


def _copy(reader: AnnDataReader, path: str, run: StoredRun, h5py: Any) -> None:
    """Copy the input AnnData to the .h5ad file `path`, without what the run excludes.

    An .h5ad file in the current layout is copied part by part, which keeps the compression and
    needs no memory. Other input is loaded whole, and first saved as such a file. What is excluded
    is never written to the copy, since HDF5 keeps the bytes of what is deleted.
    """
    with reader.explained(), reader.root() as root:
        is_current = root["obs"].attrs.get("encoding-version") == "0.2.0"
    with temporary.folder() as folder, h5py.File(path, "w") as target:
        if isinstance(reader, AnnDataZarrReader) or not is_current:
            with reader.explained():
                data = reader.whole()
            data.write_h5ad(f"{folder}/whole.h5ad", convert_strings_to_categoricals=False)
            opened = h5py.File(f"{folder}/whole.h5ad")
        else:
            opened = reader.root()
        with opened as source:
            _copy_group(source, target, _excluded_parts(source, run))


def _excluded_parts(root: Any, run: StoredRun) -> set[str]:
    """The paths in an .h5ad file of the excluded columns and matrices, and of notes about them."""
    held = run.table.schema.names
    exclude = run.job.exclude
    frames = [
        root["obs"],
        *(one for one in root.get("obsm", {}).values() if "column-order" in one.attrs),
    ]
    paths = {
        f"{frame.name}/{name}"
        for frame in frames
        for name in frame.attrs["column-order"]
        if is_excluded(name, exclude) and name not in held and name != frame.attrs["_index"]
    }
    for name in set(run.job.exclude) - set(held):
        paths.update(f"/{path}" for path in (f"obsm/{name}", f"layers/{name}") if path in root)
        if name == annotated.X or name.startswith("layers/"):
            paths.add(f"/{name}")
    for name, note in root.get("uns", {}).items():
        found = [note.get(key) for key in _GROUPED_BY] if hasattr(note, "get") else []
        texts = [one for one in found if getattr(one, "dtype", None) == np.dtype(object)]
        subjects = [_SCANPY_AFFIX.sub("", name)]
        subjects += [str(one) for text in texts for one in np.ravel(text.asstr()[()])]
        if any(is_excluded(subject, exclude) and subject not in held for subject in subjects):
            paths.add(note.name)
    return paths


def _copy_group(source: Any, target: Any, skipped: set[str]) -> None:
    """Copy an HDF5 group, but for some paths. A slash in a column's name makes a subgroup."""
    target.attrs.update(source.attrs)
    inside = source.name.rstrip("/")
    if "column-order" in source.attrs:
        order = source.attrs["column-order"]
        target.attrs["column-order"] = [one for one in order if f"{inside}/{one}" not in skipped]
    for name in source:
        if (path := f"{inside}/{name}") in skipped:
            continue
        if any(one.startswith(f"{path}/") for one in skipped):
            _copy_group(source[name], target.create_group(name), skipped)
        else:
            source.copy(name, target)


def _columns(run: StoredRun) -> dict[str, pd.Categorical]:
    """Make the categorical `obs` columns `cluster`, any `cluster_name`, and any levels."""
    made = {"cluster": _categories(run.labels)}
    if run.names:
        names = [run.names.get(int(number)) for number in made["cluster"].categories]
        made["cluster_name"] = pd.Categorical(names)[made["cluster"].codes]
    return made | {
        name: _categories(run.outputs[name][:]) for name in LEVELS if name in run.outputs
    }


def _categories(clusters: Array) -> pd.Categorical:
    """Cluster numbers as text, like Scanpy's own clusters, but in their numerical order."""
    numbers, codes = np.unique(clusters, return_inverse=True)
    return pd.Categorical.from_codes(codes, [str(number) for number in numbers])


def _add_to_obs(root: Any, columns: dict[str, Any], anndata: Any) -> list[str]:
    """Write `columns` into the `obs` of an open .h5ad file, and return notices.

    An existing column with a name that exports use is kept under the suffix `_input`.
    """
    obs = root["obs"]
    notices = []
    order = list(obs.attrs["column-order"])
    # An earlier export's names and levels would pass for this run's, so they move in any case.
    for name in [name for name in ("cluster", "cluster_name", *LEVELS) if name in obs]:
        free = free_name(name, {*obs})
        obs.move(name, free)
        order = [free if one == name else one for one in order]
        if obs.attrs["_index"] == name:
            obs.attrs["_index"] = free
        if f"uns/{name}_colors" in root and f"uns/{free}_colors" not in root:
            root.move(f"uns/{name}_colors", f"uns/{free}_colors")
        notices.append(f"The input's obs[{name!r}] is kept as obs[{free!r}].")
    for name, column in columns.items():
        anndata.io.write_elem(obs, name, column)
    obs.attrs["column-order"] = [*order, *columns]
    return notices
