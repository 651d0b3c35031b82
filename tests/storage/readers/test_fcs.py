"""FCS files: what is read, which channels count, and how they are prepared."""

import gzip
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from cytometer import spillover, write_fcs
from declared import departures_of_run
from samples import same_partition

from swarmcluster import cluster, open_run
from swarmcluster.flows.columns.inference.layout import ColumnRules
from swarmcluster.flows.preparation.stored import load_transform
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers.locations import open_readers
from swarmcluster.storage.table.ingest import ingest
from swarmcluster.storage.table.probe import probe

PANEL = ["FITC-A=CD3", "PE-A=CD4", "APC-A=CD19"]
DETECTORS, MARKERS = map(list, zip(*(one.split("=") for one in PANEL), strict=True))
SPILL = np.array([[1, 0.3, 0], [0.1, 1, 0.2], [0, 0.05, 1]])
QUICK = {"method": "fuzzy", "k": 3}


def read(path, **options):
    [reader], _ = open_readers([str(path)], InputOptions(**options))
    return pa.concat_tables(reader.batches()).to_pandas(), reader.schema


def cells(n=300, seed=0):
    kind = np.arange(n) % 3
    return 150 * np.sinh(np.random.default_rng(seed).normal(5 * np.eye(3)[kind], 0.2)), kind


def layout_of(channels, level=1000, **keywords):
    write_fcs("a.fcs", np.full((5, len(channels)), level), channels, **keywords)
    return probe(["a.fcs"], ColumnRules(InputOptions())).layout


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("end_off_by", [-1, 0, 1])
def test_events_are_compensated_across_batches(order, end_off_by, monkeypatch):
    monkeypatch.setattr("swarmcluster.storage.readers.fcs.BATCH_BYTES", 1000)
    x, turn = cells()[0], [2, 0, 1]
    matrix = spillover([DETECTORS[j] for j in turn], SPILL[np.ix_(turn, turn)])
    write_fcs("a.fcs", x @ SPILL, PANEL, order=order, end_off_by=end_off_by, SPILLOVER=matrix)
    Path("a.fcs.gz").write_bytes(gzip.compress(Path("a.fcs").read_bytes()))
    for name in ("a.fcs", "a.fcs.gz"):
        frame, schema = read(name)
        assert (list(frame), schema.notices) == (MARKERS, [])
        np.testing.assert_allclose(frame, x, atol=0.01)


@pytest.mark.parametrize("order", "<>")
def test_whole_numbers_are_masked_and_made_linear(order):
    x = [[70_000, 512 + 2**15, 200], [3, 256, 100]]
    scales = {"P2R": 1024, "P2E": "4,0", "P3R": 256, "P3G": 4}
    write_fcs("a.fcs", x, ["Time", "FL1-H", "FL2-H"], bits=[24, 16, 8], order=order, **scales)
    frame, schema = read("a.fcs")
    np.testing.assert_allclose(frame, [[70_000, 100, 50], [3, 10, 25]], rtol=1e-6)
    assert schema.cofactor == 9.4


def test_a_flow_panel_keeps_only_its_markers():
    others = {
        "Time": "time",
        "FSC-A": "scatter",
        "SSC-B-H": "scatter",
        "BV510-A=Live/Dead": "viability",
        "BV605-A": "no marker",
    }
    layout = layout_of([*others, *PANEL, "FITC-H=CD3", "BV421-A=PD-1"])
    assert [feature.name for feature in layout.features] == [*MARKERS, "PD-1"]
    expected = {name.rpartition("=")[2]: why for name, why in others.items()}
    assert layout.left_out == expected | {"CD3 [FITC-H]": "pulse height"}
    assert layout.described_numbers == ["FSC-A", "SSC-B-H", "Live/Dead"]
    assert [one.name for one in layout_of(["FSC-A", *DETECTORS]).features] == DETECTORS


def test_a_mass_panel_keeps_only_its_markers():
    others = {
        "Event_length": "event length",
        "Residual": "a Gaussian parameter",
        "Pd102Di=102Pd": "a barcode",
        "In113Di=BC7": "a barcode",
        "Ce140Di=140Ce": "beads",
        "Ir191Di=191Ir_DNA1": "DNA",
        "Ir193Di": "DNA",
        "Pt195Di=195Pt_Cisplatin": "viability",
        "Xe131Di=131Xe": "no marker",
        "BCKG190Di=190BCKG": "no marker",
        "Ba138Di=138Ba_Environ": "no marker",
        "Pb208Di=Environmental": "no marker",
    }
    markers = ["Cd112Di=CD112", "Pt198Di=198Pt_CD45", "Nd142Di=CD14", "Nd143Di=CD14"]
    layout = layout_of([*others, *markers])
    names = ["CD112", "198Pt_CD45", "CD14 [Nd142Di]", "CD14 [Nd143Di]"]
    assert ([feature.name for feature in layout.features], layout.cofactor) == (names, 5)
    assert layout.left_out == {name.rpartition("=")[2]: why for name, why in others.items()}


@pytest.mark.parametrize(
    ("given", "cofactor"),
    [
        ({}, 150),
        ({"CYT": "Aurora"}, 6000),
        ({"CYT": "Helios"}, 5),
        ({"P1R": 2**20}, 600),
        ({"level": 6}, 0),
        ({"level": 6, "P1R": 1000, "P2R": 1000, "P3R": 1000}, 0.59),
    ],
)
def test_the_cofactor_suits_the_instrument(given, cofactor):
    assert layout_of(PANEL, **given).cofactor == cofactor


def test_what_is_compensated_already_is_not_compensated_again():
    x, matrix = cells()[0], spillover(DETECTORS, SPILL)
    write_fcs("a.fcs", np.arcsinh(x / 150), PANEL, SPILLOVER=matrix)
    np.testing.assert_allclose(read("a.fcs")[0], np.arcsinh(x / 150), atol=1e-5)
    both = [*PANEL, *(f"FJComp-{one}" for one in PANEL)]
    write_fcs("b.fcs", np.hstack([x @ SPILL, x]), both, SPILLOVER=matrix)
    frame, schema = read("b.fcs")
    assert [name for name, why in schema.reasons.items() if why is None] == MARKERS
    np.testing.assert_allclose(frame[MARKERS], x, atol=0.01)


@pytest.mark.parametrize(
    ("matrix", "fault"),
    [
        ("2,FITC-A,PE-A,1,0", "is incomplete"),
        ("2,FITC-A,PE-A,1,1,1,1", "has no inverse"),
        ("2,FITC-A,Cy5,1,0.1,0,1", "names 'Cy5'"),
    ],
)
def test_a_matrix_that_cannot_be_used_is_refused(matrix, fault):
    write_fcs("a.fcs", cells()[0], PANEL, SPILLOVER=matrix)
    with pytest.raises(InputError, match=f"{fault}.*--no-compensate"):
        read("a.fcs")
    frame, _ = read("a.fcs", compensate=False)
    np.testing.assert_allclose(frame, cells()[0], rtol=1e-6)


@pytest.mark.parametrize(
    ("keywords", "length", "message"),
    [
        ({}, 0, "no FCS file"),
        ({}, 20, "garbled"),
        ({}, 200, "interrupted copy"),
        ({}, -1, "interrupted copy"),
        ({}, -500, "interrupted copy"),
        ({"TOT": 301}, None, "no room for its 301 events"),
        ({"TOT": "many"}, None, "garbled"),
        ({"PAR": None}, None, "$PAR is missing"),
        ({"PAR": 4}, None, "does not agree"),
        ({"DATATYPE": "A"}, None, "$DATATYPE A"),
        ({"MODE": "C"}, None, "histograms"),
    ],
)
def test_a_damaged_file_gets_one_message(keywords, length, message, command):
    path = write_fcs(Path("a.fcs"), cells()[0], PANEL, **keywords)
    path.write_bytes(path.read_bytes()[:length])
    [said] = command("run a.fcs -o run.zarr", code=2).stderr.strip().splitlines()
    assert "a.fcs" in said
    assert message in said
    assert not Path("run.zarr").exists()


@pytest.mark.parametrize("shift", [-46, -1, 1, 4, 46])
@pytest.mark.parametrize("wrong", [(1, 0), (0, 1)], ids=["header", "text"])
@pytest.mark.parametrize("after", [b"", b"|NOTE|" + 99 * b"x"], ids=["last", "followed"])
def test_events_are_found_if_header_and_text_disagree(shift, wrong, after):
    x = cells()[0]
    write_fcs("a.fcs", x, PANEL, shifts=np.multiply(shift, wrong), after=after)
    np.testing.assert_allclose(read("a.fcs")[0], x, rtol=1e-6)


@pytest.mark.parametrize("lacking", ["BEGINDATA ENDDATA", "ENDDATA", "TOT", "NEXTDATA MODE P1N"])
def test_keywords_that_old_instruments_leave_out_are_not_needed(lacking):
    write_fcs("a.fcs", x := cells()[0], PANEL, **dict.fromkeys(lacking.split()))
    np.testing.assert_allclose(read("a.fcs")[0], x, rtol=1e-6)


MATRIX = spillover(DETECTORS, SPILL)


@pytest.mark.parametrize(
    "given",
    [
        {"COM": "", "SPILLOVER": MATRIX},
        {"COM": "", "OP": "", "SRC": "", "SPILL": MATRIX},
        {"COM": "a||b||", "SPILLOVER": MATRIX},
        {"COM": "not|doubled", "SPILLOVER": MATRIX},
        {"after": f"|$SPILLOVER|{MATRIX}|".encode()},
        {"after": f"|NOTE||spill|{MATRIX}".encode(), "SPILLOVER": " "},
        {"SPILLOVER": spillover(["FITC_A", "2", "CD19"], SPILL)},
    ],
)
def test_the_matrix_is_found_wherever_it_is_written(given):
    write_fcs("a.fcs", (x := cells()[0]) @ SPILL, PANEL, **given)
    np.testing.assert_allclose(read("a.fcs")[0], x, atol=0.01)


def test_events_that_lack_their_spill_are_left_as_they_are(command):
    write_fcs("done.fcs", x := cells()[0], PANEL, SPILLOVER=MATRIX)
    np.testing.assert_allclose(read("done.fcs")[0], x, rtol=1e-6)
    np.testing.assert_allclose(read("done.fcs", compensate=True)[0] @ SPILL, x, atol=0.01)

    write_fcs("raw.fcs", x @ SPILL, PANEL, SPILLOVER=MATRIX)
    summary = command("run raw.fcs -o run.zarr --method fuzzy -k 3 --no-compensate").stdout
    assert "compensated" not in summary
    run = open_run("run.zarr")
    predicted = run.predict("raw.fcs")
    np.testing.assert_allclose(
        predicted.outputs["distance"][:], run.outputs["distance"][:], atol=1e-3
    )


def test_events_that_lack_some_of_their_spill_are_refused():
    x = np.repeat([[1e4, 0, 0], [1e3, 1e4, 2e3]], [300, 20], axis=0)
    write_fcs("a.fcs", x, PANEL, SPILLOVER=MATRIX)
    with pytest.raises(InputError, match="--compensate"):
        read("a.fcs")


@pytest.mark.parametrize(
    ("channels", "markers"),
    [
        (["FL1-H=CD4", "FL2-H=CD8", "FL3-H=CD3", "FL2-A", "FL2-W"], ["FL1-H", "FL2-H", "FL3-H"]),
        (["FL1-H=CD4", "FL2-H=CD8", "FL2-A=FL2-Area"], ["FL1-H", "FL2-H"]),
        (["FL1-H", "FL2-H", "FL2-A", "Pulse Width"], ["FL1-H", "FL2-H"]),
        (["B1-A=CD4", "B2-A=CD3", "B3-H=CD8", "B3-A"], ["B1-A", "B2-A", "B3-A"]),
        (["FL1 Lin=CD4", "FL1 Log=CD4", "FL2 Lin=CD8"], ["FL1 Log", "FL2 Lin"]),
    ],
)
def test_each_stain_is_clustered_once_in_its_best_form(channels, markers):
    frame, schema = read(write_fcs("a.fcs", [100 + np.arange(len(channels))], channels))
    kept = [name for name, why in schema.reasons.items() if why is None]
    assert [channels[int(frame[name][0]) - 100].partition("=")[0] for name in kept] == markers
    assert {one.partition("=")[2] for one in channels if "=CD" in one} <= set(kept)


def write_data_sets(path, *sets):
    """Each of the `sets` is a version, events, channels and keywords."""
    with open(path, "wb") as file:
        for place, (version, x, channels, keywords) in enumerate(sets, 1):
            step = 20_000 if place < len(sets) else 0
            one = write_fcs(Path("one"), x, channels, NEXTDATA=step, **keywords).read_bytes()
            file.write(one.replace(b"3.1", version, 1).ljust(step))


def test_an_lmd_file_gives_its_events_once():
    x, kind = cells()
    Path("tubes").mkdir()
    write_data_sets("tubes/1.LMD", (b"2.0", x, PANEL, {}), (b"3.0", x @ SPILL, DETECTORS, {}))
    run = cluster("tubes", **QUICK)
    assert (same_partition(run.labels, kind), run.notices) == (True, [])


def test_every_well_of_a_plate_is_read():
    x = cells()[0]
    wells = [(x[:100], {}), (x[:0], {}), (x[100:] @ SPILL, {"SPILLOVER": MATRIX})]
    write_data_sets("a.fcs", *((b"3.0", events, PANEL, given) for events, given in wells))
    frame, _ = read("a.fcs")
    np.testing.assert_allclose(frame[MARKERS], x, atol=0.01)
    assert frame["data_set"].tolist() == 100 * [1] + 200 * [3]
    layout = probe([write_fcs("0.fcs", x, PANEL), "a.fcs"], ColumnRules(InputOptions())).layout
    assert [feature.name for feature in layout.features] == MARKERS
    write_data_sets("a.fcs", (b"3.0", x, PANEL, {}), (b"3.0", x, DETECTORS, {}))
    frame, schema = read("a.fcs")
    assert (frame.shape, "other channels" in schema.notices[0]) == (x.shape, True)


def test_a_folder_is_fitted_exported_refitted_and_predicted_alike(command):
    (x, kind), turn = cells(600), [2, 0, 1]
    Path("donors").mkdir()
    Path("donors/panel.csv").write_text("marker,clone\nCD3,UCHT1\n")
    matrix = spillover(DETECTORS, SPILL)
    write_fcs("donors/a.fcs", x[:400] @ SPILL, PANEL, SPILLOVER=matrix)
    write_fcs("donors/b.fcs", (x[400:] @ SPILL)[:, turn], np.take(PANEL, turn), SPILLOVER=matrix)
    summary = command("run donors -o run.zarr --method fuzzy -k 3").stdout
    assert (
        "flow cytometry; compensated by each file's spillover matrix; arcsinh(x / 150)" in summary
    )
    assert departures_of_run(Path("run.zarr").resolve()) == []
    command("export run.zarr cells.csv")
    table = pd.read_csv("cells.csv")
    assert same_partition(table["cluster"], kind)
    assert table.loc[[399, 400], ["source", "event"]].values.tolist() == [
        ["a.fcs", 399],
        ["b.fcs", 0],
    ]

    run, other = open_run("run.zarr"), SPILL.T
    write_fcs("new.fcs", x @ other, PANEL, SPILLOVER=spillover(DETECTORS, other), CYT="Aurora")
    predicted = run.predict("new.fcs")
    np.testing.assert_allclose(predicted.outputs["distance"][:], table["distance"], atol=1e-3)
    assert "it is spectral flow cytometry" in predicted.notices[0]

    x[0, 0] = 1e18
    write_fcs("stray.fcs", x, PANEL)
    steps = cluster("stray.fcs", previous=run, **QUICK).transform["steps"]
    assert [step["name"] for step in steps] == ["compress"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, lambda x: np.arcsinh(x / 150)),
        ({"cofactor": 5}, lambda x: np.arcsinh(x / 5)),
        ({"transform": "none"}, lambda x: x),
        ({"transform": "log1p"}, lambda x: np.sign(x) * np.log1p(np.abs(x))),
        ({"scale": "standard"}, lambda x: ((y := np.arcsinh(x / 150)) - y.mean(0)) / y.std(0)),
    ],
)
def test_markers_are_transformed_once_and_as_asked(settings, expected):
    x = np.column_stack([cells()[0], np.random.default_rng(1).integers(2, size=300)])
    run = cluster(write_fcs("a.fcs", x, [*PANEL, "BV421-A=label"]), **settings, **QUICK)
    assert run.preparation["columns"] == [*MARKERS, "label"]
    np.testing.assert_allclose(load_transform(run.transform).coordinates(x), expected(x), atol=1e-4)


def test_a_channel_that_is_left_out_can_be_asked_for():
    write_fcs("a.fcs", cells()[0], ["FSC-A", *PANEL[:2]])
    layout = probe(["a.fcs"], ColumnRules(InputOptions(columns="FSC-A,CD3"))).layout
    assert [feature.name for feature in layout.features] == ["FSC-A", "CD3"]


def test_readers_let_go_of_their_events(tmp_path, monkeypatch):
    monkeypatch.setattr("swarmcluster.storage.table.reading.SMALL_BYTES", 0)
    monkeypatch.setattr("swarmcluster.storage.table.sampling.SAMPLE_ROWS", 256)
    x, peaks = cells(20_000)[0], []
    paths = [write_fcs(f"{number}.fcs", x, PANEL) for number in range(60)]
    for n in (6, 60):
        tracemalloc.start()
        ingest(paths[:n], str(tmp_path / f"table{n}"), ColumnRules(InputOptions()), lambda _: 2**14)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 10 * x.size * 4
