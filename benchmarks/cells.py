"""The default command on instruments' files, and its memory on folders of 20 and 200 FCS files."""

import multiprocessing
import shutil
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from sklearn.metrics import adjusted_rand_score

from benchmarks.common import parser, print_table
from benchmarks.ingest import peak_and_seconds
from benchmarks.processes import MB, command
from swarmcluster import open_run

LINEAGE = ["CD3", "CD4", "CD8", "GDTCR", "Vd2", "CD56", "CD16", "Perforin"]
MASS_COFACTOR = 5


def every_file(instruments: Path, folder: Path) -> None:
    rows: list[list[Any]] = []
    for path in sorted([*instruments.glob("*.fcs"), *instruments.glob("*.h5ad")]):
        try:
            found = command("run", path, "-o", folder / f"{path.stem}.zarr", "--json").json
        except subprocess.SubprocessError as refusal:
            rows.append([path.name, "", "", "", f"Refused: {refusal}"])
            continue
        counts = found["n_rows"], len(found["columns"]), found["n_clusters"]
        rows.append([path.name, *counts, f"{found['method']}; {'; '.join(found['steps'])}"])
    print_table(["File", "Rows", "Columns", "Clusters", "Method and steps"], rows)


def against_gates(instruments: Path, folder: Path) -> None:
    gates = pandas.read_csv(instruments / "flowsom_gates.csv", header=None)[0]
    gated, labels = (gates != "Unlabeled").to_numpy(), open_run(folder / "flowsom.zarr").labels
    ari = adjusted_rand_score(gates[gated], labels[gated])
    print_table(["flowsom.fcs", "ARI", "Target"], [["Gated cells", ari, 0.8]])


def lineages(folder: Path) -> None:
    """cytof.fcs has no gates. NK cells are those with CD56 or CD16, and without CD3."""
    cells = open_run(folder / "cytof.zarr").to_pandas(LINEAGE)
    groups = np.arcsinh(cells[LINEAGE] / MASS_COFACTOR).groupby(cells["cluster"])
    rows = [[number, len(its), *its.median()] for number, its in groups]
    print_table(["cytof.fcs: median arcsinh", "Cells", *LINEAGE], rows)


def memory(path: Path, folder: Path) -> None:
    rows, spawn = [], multiprocessing.get_context("spawn")
    for n_files in (20, 200):
        (copies := folder / f"{n_files}").mkdir()
        for number in range(n_files):
            shutil.copyfile(path, copies / f"{number:03}.fcs")
        with ProcessPoolExecutor(1, spawn) as pool:
            reading = pool.submit(peak_and_seconds, folder / f"{n_files}-read", copies).result()[0]
        line = "predict", folder / f"{path.stem}.zarr", copies, "-o", folder / f"{n_files}-new.zarr"
        rows.append([n_files, reading, command(*line).driver_peak / MB])
    print_table([f"Copies of {path.name}", "Reading, peak MB", "`predict`, peak MB"], rows)


def main() -> None:
    arguments = parser(__doc__, data=True)
    arguments.add_argument("--only", choices=["quality"])
    given = arguments.parse_args()
    instruments = given.data / "instruments"
    with tempfile.TemporaryDirectory() as name:
        every_file(instruments, Path(name))
        against_gates(instruments, Path(name))
        lineages(Path(name))
        if given.only is None:
            memory(instruments / "flowsom.fcs", Path(name))


if __name__ == "__main__":
    main()
