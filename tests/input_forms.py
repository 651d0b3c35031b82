"""One table of customers, and the many ways in which people save it."""

import bz2
import gzip
import json
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse
import zarr
from samples import blobs

FEATURES = ["age", "income", "balance"]


def customers(n=300):
    """IDs with leading zeros, a name, a date, and three groups in columns of different units."""
    x = blobs(n, d=3, k=3, seed=3)[0].astype(float)
    return pd.DataFrame(
        {
            "customer_id": [f"{7 * i + 3:06d}" for i in range(n)],
            "name": [f"Zoë Müller, {i}" for i in range(n)],
            "joined": [f"2024-{i % 12 + 1:02d}-{i % 28 + 1:02d}" for i in range(n)],
            "age": np.round(50 + 2 * x[:, 0]).astype(int),
            "income": np.round(90_000 + 4000 * x[:, 1], 2),
            "balance": np.round(300 * x[:, 2], 1),
        }
    )


def clean(frame, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def spelled(frame, spell):
    return frame.assign(income=frame.income.map(spell), balance=frame.balance.map(spell))


def swapped(text):
    return text.translate(str.maketrans(",.", ".,"))


def with_line(text, place, line):
    lines = text.split("\n")
    return "\n".join([*lines[:place], line, *lines[place:]])


TEXTS = {
    "semicolons": lambda f: clean(f, sep=";"),
    "tabs": lambda f: clean(f, sep="\t"),
    "bars": lambda f: clean(f, sep="|"),
    "decimal commas": lambda f: clean(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: clean(f, decimal=","),
    "thousands commas": lambda f: clean(spelled(f, "{:,.2f}".format)),
    "thousands points": lambda f: clean(spelled(f, lambda v: swapped(f"{v:,.2f}")), sep=";"),
    "thousands spaces": lambda f: clean(
        spelled(f, lambda v: swapped(f"{v:,.2f}").replace(".", "\u202f")), sep=";"
    ),
    "thousands apostrophes": lambda f: clean(spelled(f, lambda v: f"{v:,}".replace(",", "'"))),
    "accounting": lambda f: clean(spelled(f, lambda v: f"(${-v:,})" if v < 0 else f"${v:,}")),
    "typographic minus": lambda f: clean(spelled(f, lambda v: str(v).replace("-", "−"))),
    "exponents": lambda f: clean(spelled(f, "{:.9E}".format)),
    "byte order mark": lambda f: clean(f).encode("utf-8-sig"),
    "cp1252": lambda f: clean(f, sep=";").encode("cp1252"),
    "UTF-16": lambda f: clean(f, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "cp949": lambda f: clean(f.assign(name="김철수 고객")).encode("cp949"),
    "Windows line ends": lambda f: clean(f, lineterminator="\r\n"),
    "old Mac line ends": lambda f: clean(f, lineterminator="\r"),
    "no last line end": lambda f: clean(f).rstrip(),
    "title": lambda f: "Customers, as of May\n\n" + clean(f),
    "padded title": lambda f: "Customers;;;;;\nRows;300;;;;\n;;;;;\n" + clean(f, sep=";"),
    "groups above the header": lambda f: "who,who,who,who,money,money\n" + clean(f),
    "signs as units": lambda f: with_line(clean(f), 1, ",,,-,$,-"),
    "units": lambda f: with_line(clean(f), 1, ",,,years,EUR,EUR"),
    "totals": lambda f: clean(f) + f"Total,,,,{f.income.sum():.2f},{f.balance.sum():.1f}\n",
    "separator line": lambda f: "sep=;\n" + clean(f, sep=";"),
    "blank rows": lambda f: with_line(with_line(clean(f), 9, ",,,,,"), 40, "") + ",,,,,\n\n",
    "row of spaces": lambda f: with_line(clean(f), 9, "   "),
    "trailing separator": lambda f: clean(f).replace("\n", ",\n"),
    "trailing separator in data": lambda f: clean(f).replace("\n", ",\n").replace(",\n", "\n", 1),
    "trailing separator in header": lambda f: clean(f).replace("\n", ",\n", 1),
    "space after separators": lambda f: clean(f, sep=";").replace(";", "; "),
    "space before quotes": lambda f: clean(f, sep="|", quoting=2).replace("|", ", "),
    "shouted names": lambda f: clean(f.rename(columns=lambda name: f" {name.upper()} ")),
    "quoted line breaks": lambda f: clean(f.assign(name='a "b",\nc;\r\nd')),
    "inches": lambda f: clean(f.assign(name="X")).replace("X", '5" disk', 1),
    "all quoted": lambda f: clean(f, quoting=1),
    "saved index": lambda f: clean(f, index=True),
    "row names from R": lambda f: clean(f, index=True, index_label=False),
    "dates as numbers": lambda f: clean(f.assign(joined=f.joined.str.replace("-", ""))),
    "dates as serials": lambda f: clean(f.assign(joined=45_000 + f.index % 40)),
}


def _text(make, name="data.csv", compress=bytes):
    def write(frame, folder):
        text = make(frame)
        (folder / name).write_bytes(compress(text if isinstance(text, bytes) else text.encode()))
        return folder / name

    return write


def _saved(name, save):
    def write(frame, folder):
        save(frame, folder / name)
        return folder / name

    return write


def _zip(frame, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data.csv", clean(frame))


def _workbook_with_title(frame, path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in [["Customers"], [], list(frame), *frame.to_numpy().tolist()]:
        sheet.append([None, *row])
    book.save(path)


def _several_formats(frame, folder):
    folder.mkdir()
    frame[:100].to_csv(folder / "a.csv", index=False)
    frame[100:130][frame.columns[::-1]].rename(columns=str.title).to_parquet(folder / "b.parquet")
    frame[130:].to_json(folder / "c.jsonl", orient="records", lines=True)
    (folder / "README.txt").write_text("Three exports.")
    (folder / "_SUCCESS").touch()


def _partitions(frame, folder):
    table = pa.Table.from_pandas(frame.assign(year=2020 + frame.index // 100))
    pq.write_to_dataset(table, folder, ["year"], use_threads=False)


def _pattern(frame, path):
    for place, start in enumerate(range(0, len(frame), 70)):
        frame[start : start + 70].to_csv(path.with_name(f"part{place}.csv"), index=False)


TABLES = {name: _text(make) for name, make in TEXTS.items()} | {
    "gzip": _text(clean, "data.csv.gz", gzip.compress),
    "bzip2": _text(TEXTS["tabs"], "data.TSV.BZ2", bz2.compress),
    "xz": _text(clean, "data.csv.xz", lzma.compress),
    "zstd": _text(clean, "data.csv.zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    "lz4": _text(clean, "data.csv.lz4", lambda data: pa.compress(data, "lz4", asbytes=True)),
    "zip": _saved("data.zip", _zip),
    "brackets in the name": _text(clean, "data [final] (2).csv"),
    "Parquet": _saved("data.parquet", lambda f, path: f.to_parquet(path, row_group_size=70)),
    "Parquet with an index": _saved(
        "d.parquet", lambda f, p: f.set_index(f.index**2).to_parquet(p)
    ),
    "JSON Lines": _text(lambda f: f.to_json(orient="records", lines=True), "data.jsonl"),
    "JSON list": _text(lambda f: json.dumps(f.to_dict("records"), indent=1), "data.json"),
    "workbook": _saved("data.xlsx", lambda f, path: f.to_excel(path, index=False)),
    "workbook with a title": _saved("data.xlsx", _workbook_with_title),
    "several formats": _saved("exports", _several_formats),
    "partitions": _saved("lake", _partitions),
    "pattern": _saved("part*.csv", _pattern),
}
"""Forms that keep the IDs and the columns' names."""


def _matrix(frame):
    return frame[FEATURES].to_numpy(float)


def _vectors(frame):
    return pd.DataFrame({"embedding": list(_matrix(frame))})


def _in_group(frame, path):
    group = zarr.open_group(path)
    group["values"], group["row"] = _matrix(frame), np.arange(len(frame))


MATRICES = {
    "no header": _text(lambda f: clean(f[FEATURES], header=False)),
    "no header, decimal commas": _text(
        lambda f: clean(f[FEATURES], header=False, sep=";", decimal=",")
    ),
    "numbered header": _text(lambda f: clean(pd.DataFrame(_matrix(f)))),
    "savetxt": _saved("x.txt", lambda f, path: np.savetxt(path, _matrix(f), header="a b c")),
    "aligned": _text(lambda f: f[FEATURES].to_string(index=False), "x.txt"),
    "npy": _saved("x.npy", lambda f, path: np.save(path, np.ascontiguousarray(_matrix(f)))),
    "npy by columns": _saved("x.npy", lambda f, p: np.save(p, _matrix(f).astype(">f8", "F"))),
    "npy with fields": _saved("x.npy", lambda f, p: np.save(p, f[FEATURES].to_records(False))),
    "dense npz": _saved("x.npz", lambda f, path: np.savez_compressed(path, _matrix(f))),
    "CSR": _saved(
        "x.npz", lambda f, p: scipy.sparse.save_npz(p, scipy.sparse.csr_array(_matrix(f)))
    ),
    "CSC": _saved(
        "x.npz", lambda f, p: scipy.sparse.save_npz(p, scipy.sparse.csc_array(_matrix(f)))
    ),
    "Zarr": _saved("x.zarr", lambda f, p: zarr.create_array(p, data=_matrix(f), chunks=(70, 2))),
    "Zarr group": _saved("x.zarr", _in_group),
    "vectors in Parquet": _saved("x.parquet", lambda f, path: _vectors(f).to_parquet(path)),
    "vectors in JSON": _text(
        lambda f: _vectors(f).to_json(orient="records", lines=True), "x.jsonl"
    ),
    "vectors in CSV": _text(lambda f: clean(_vectors(f).map(np.ndarray.tolist))),
}
"""Forms that keep only the numbers."""
