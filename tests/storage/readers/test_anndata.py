"""AnnData in files, in stores and in memory, and clusters written back into a copy."""

import os
from pathlib import Path

import anndata
import fsspec
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr
from samples import same_partition

from swarmcluster import cluster, open_run
from swarmcluster.flows.columns.inference.layout import ColumnRules
from swarmcluster.flows.export import export
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.options import InputOptions
from swarmcluster.storage.readers.annotated import using_anndata
from swarmcluster.storage.table.ingest import ingest
from swarmcluster.storage.table.probe import probe

N = 240
KIND = np.arange(N) % 3
QUICK = {"method": "fuzzy", "k": 3}

pytestmark = pytest.mark.filterwarnings("ignore:The .mode.chained_assignment. option")


def cells(n_genes=12, form=np.asarray, pca=True):
    rng = np.random.default_rng(0)
    x = rng.poisson(0.1 + 6 * (np.arange(n_genes) % 3 == KIND[:, None])).astype("f4")
    obs = {
        "cell_type": pd.Categorical(np.array(["T", "B", "NK"])[KIND]),
        "batch": pd.Categorical([None, *rng.integers(2, size=N - 1)]),
        "depth": rng.uniform(1e3, 1e4, N),
        "reads": pd.array([None, *rng.integers(20, size=N - 1)], "Int64"),
        "donor": rng.choice(["é", "b"], N),
    }
    obsm = {"X_pca": rng.normal(8 * np.eye(4)[KIND])} if pca else {}
    obsm["X_umap"] = rng.normal(size=(N, 2))
    return anndata.AnnData(form(x), pd.DataFrame(obs, [f"{i:04}" for i in range(N)]), obsm=obsm)


def saved(name, change=lambda data: None, **options):
    with using_anndata():
        change(data := cells(**options))
        write = data.write_zarr if name.endswith(".zarr") else data.write_h5ad
        write(name, convert_strings_to_categoricals=False)
    return data


def read(tmp_path, *names, like=None, **options):
    return ingest(
        names, str(tmp_path / "table"), ColumnRules(InputOptions(**options), like), lambda _: 64
    )


@pytest.mark.parametrize(
    ("name", "n_genes", "form"),
    [
        ("a.h5ad", 300, np.asarray),
        ("a.h5ad", 12, scipy.sparse.csr_matrix),
        ("a.h5ad", 300, scipy.sparse.csr_matrix),
        ("a.h5ad", 300, scipy.sparse.csc_matrix),
        ("a.zarr", 300, scipy.sparse.csr_matrix),
    ],
)
def test_x_is_read_in_batches_beside_obs(name, n_genes, form, tmp_path, monkeypatch):
    monkeypatch.setattr("swarmcluster.storage.readers.annotated._MOST_BATCH_ROWS", 100)
    data = saved(name, n_genes=n_genes, form=form, pca=False)
    table = read(tmp_path, name)
    assert table.sparse == (n_genes == 300 and form is not np.asarray)
    x = scipy.sparse.vstack([scipy.sparse.csr_array(block()) for block in table.features])
    np.testing.assert_array_equal(x.toarray(), cells(n_genes).X)
    assert table.ids[:].tolist() == data.obs_names.tolist()
    assert table.layout.described_numbers == ["depth", "reads"]
    assert table.take([0, 239], ["batch", "reads", "donor"]).to_pydict() == {
        "batch": [None, str(data.obs["batch"].iloc[239])],
        "reads": [None, data.obs["reads"].iloc[239]],
        "donor": data.obs["donor"].iloc[[0, 239]].tolist(),
    }
    assert "raw counts" in table.notices[0]


@pytest.mark.parametrize(
    ("options", "features"),
    [
        ({}, [("X_pca", "vector", 4)]),
        ({"exclude": "X_pca"}, [("X", "vector", 12)]),
        ({"columns": "X"}, [("X", "vector", 12)]),
        ({"columns": "X_umap,depth"}, [("X_umap", "vector", 2), ("depth", "number", 1)]),
        ({"columns": "depth"}, [("depth", "number", 1)]),
    ],
)
def test_the_matrix_can_be_chosen(options, features):
    saved("a.h5ad")
    assert probe(["a.h5ad"], ColumnRules(InputOptions(**options))).layout.features == features


def test_new_cells_are_read_as_the_fitted_ones_were(tmp_path):
    saved("fit.h5ad", pca=False)
    saved("more.h5ad")
    saved("other.h5ad", lambda data: setattr(data, "var_names", data.var_names[::-1]))
    like = probe(["fit.h5ad"], ColumnRules(InputOptions())).layout
    assert read(tmp_path, "more.h5ad", like=like).width == 12
    with pytest.raises(InputError, match="its genes are not those"):
        probe(["other.h5ad"], ColumnRules(InputOptions(), like))
    saved("turned.h5ad", lambda data: data.obsm.update(X_pca=-data.obsm["X_pca"]))
    assert "made together" in read(tmp_path, "more.h5ad", "turned.h5ad").notices[0]


@pytest.mark.parametrize("name", ["X", "X_umap", "x_umap", "scaled", "layers/depth"])
def test_any_matrix_is_fitted_and_predicted_from_memory_and_from_a_file(name):
    def add_layers(data):
        data.layers.update(scaled=data.X / 3, depth=scipy.sparse.csr_matrix(-data.X))

    data = saved("a.h5ad", add_layers)
    run = cluster(data, columns=[name], **QUICK)
    expected = {"X": data.X, "scaled": data.X / 3, "layers/depth": -data.X}
    expected = expected.get(name, data.obsm["X_umap"])
    np.testing.assert_allclose(run.table.features[0](), expected, rtol=1e-6)
    for new in (data, "a.h5ad"):
        assert run.predict(new).labels.tolist() == run.labels.tolist()
    if name == "scaled":
        with pytest.raises(InputError, match="its genes are not those"):
            run.predict(data[:, ::-1])


def test_x_is_taken_in_memory_as_it_is_from_a_file():
    run = cluster(cells(), exclude=["X_pca"], **QUICK)
    assert run.table.width == 12
    assert cluster(cells(pca=False), **QUICK).predict(cells()).table.width == 12


def test_cells_from_another_pca_are_refused():
    data = cells()
    data.varm["PCs"] = np.eye(12, 4)
    run = cluster(data, **QUICK)
    assert not any("together" in one for one in run.predict(data[50:, :9]).notices)
    other = data[50:].copy()
    other.varm["PCs"] = -data.varm["PCs"]
    with pytest.raises(InputError, match="another PCA"):
        run.predict(other)


def number_members(parent, key):
    """Write a frame again in encoding 0.3.0, or a mapping in 0.2.0."""
    held = anndata.io.read_elem(parent[key])
    del parent[key]
    group = parent.create_group(key)
    if isinstance(held, pd.DataFrame):
        group.attrs.update({"encoding-type": "dataframe", "encoding-version": "0.3.0"})
        group.attrs.update({"df:index": 0, "df:shape": [len(held), held.shape[1] + 1]})
        held = {"": held.index.to_numpy(), **{name: one.values for name, one in held.items()}}
        prefix, array, attribute = "column", "columns", "df:columns"
    else:
        group.attrs.update({"encoding-type": "dict", "encoding-version": "0.2.0"})
        prefix, array, attribute = "item", "keys", "dict:keys"
    for place, one in enumerate(held.values()):
        anndata.io.write_elem(group, f"{prefix}_{place}", one)
    if isinstance(group, zarr.Group):
        group.attrs[attribute] = list(held)
    else:
        anndata.io.write_elem(group, array, np.array(list(held), object))


@pytest.mark.parametrize("name", ["a.h5ad", "a.zarr"])
def test_numbered_members_are_read_and_exported(name):
    data = saved(name, lambda data: data.uns.update(note="kept"))
    is_zarr = name.endswith(".zarr")
    with using_anndata():
        root = zarr.open_group(name, use_consolidated=False) if is_zarr else h5py.File(name, "r+")
        for key in ("obs", "var", "obsm", "layers", "uns"):
            number_members(root, key)
        zarr.consolidate_metadata(name) if is_zarr else root.close()
    run = cluster(name, truth="cell_type", exclude=["donor"], **QUICK)
    assert (run.table.width, run.table.classes) == (4, ["B", "NK", "T"])
    assert run.table.ids[:].tolist() == data.obs_names.tolist()
    export(run, "out.h5ad")
    copy = anndata.read_h5ad("out.h5ad")
    assert list(copy.obs) == ["cell_type", "batch", "depth", "reads", "cluster", "outlier_score"]
    assert same_partition(copy.obs["cluster"].cat.codes, copy.obs["cell_type"].cat.codes)
    assert (copy.uns["note"], list(copy.obsm)) == ("kept", ["X_pca", "X_umap"])


def test_the_layout_of_old_releases_is_read_and_exported():
    with h5py.File("old.h5ad", "w") as root:
        root["X"] = cells().X
        names = np.arange(N).astype("S4")
        root["obs"] = np.rec.fromarrays([names, KIND.astype("i1")], names="index,kind")
        root["var"] = np.rec.fromarrays([names[:12]], names="index")
        root["uns/kind_categories"] = np.array([b"T", b"B", b"NK"])
    run = cluster("old.h5ad", truth="kind", **QUICK)
    assert run.table.classes == ["B", "NK", "T"]
    export(run, "out.h5ad")
    obs = anndata.read_h5ad("out.h5ad").obs
    assert same_partition(obs["cluster"].cat.codes, obs["kind"].cat.codes)


def test_a_damaged_file_gets_one_message(command):
    saved("a.h5ad")
    Path("cut.h5ad").write_bytes(Path("a.h5ad").read_bytes()[:5000])
    h5py.File("plain.h5ad", "w").close()
    for name, cause in {"cut.h5ad": "truncated", "plain.h5ad": "no AnnData"}.items():
        [said] = command(f"run {name} -o run.zarr", code=2).stderr.strip().splitlines()
        assert cause in said


def test_an_anndata_in_memory_is_left_as_it_was():
    data = cells(300, scipy.sparse.csr_matrix)
    data.obs["seen/on"] = pd.Timestamp("2024-01-31")
    before = data.copy()
    run = cluster(data, truth="cell_type", describe=["donor"], exclude=["depth"], **QUICK)
    pd.testing.assert_frame_equal(data.obs, before.obs)
    assert (list(data.obsm), data.uns) == (list(before.obsm), {})
    assert run.to_pandas().index.equals(data.obs_names)
    assert same_partition(run.labels, KIND)
    assert [one.name for one in run.table.layout.described] == ["donor", "batch", "reads"]
    assert run.predict(data[10:50]).labels.tolist() == run.labels[10:50].tolist()
    with pytest.raises(InputError, match="in memory"):
        export(run, "out.h5ad")

    del data.obsm["X_pca"]
    assert same_partition(cluster(data[:120], **QUICK).labels, KIND[:120])


@pytest.mark.parametrize("name", ["a.h5ad", "a.zarr"])
def test_the_export_is_the_input_with_clusters(name, command, disk):
    def annotate(data):
        data.obs["cluster"], data.uns["note"] = np.arange(N), "kept"
        data.var["symbol"] = pd.array([None, *"abcdefghijk"], "string")

    data = saved(name, annotate, form=scipy.sparse.csr_matrix)
    run = cluster(name, **QUICK).rename({1: "B cells"}, output="run.zarr")
    before = disk()
    assert "cluster_input" in command("export run.zarr out.h5ad").stderr
    assert disk().keys() - before.keys() == {Path("out.h5ad").resolve()}
    assert before.items() <= disk().items()
    copy = anndata.read_h5ad("out.h5ad")
    assert copy.obs["cluster"].cat.categories.tolist() == ["0", "1", "2"]
    assert copy.obs["cluster"].astype(int).tolist() == run.labels.tolist()
    assert ((copy.obs["cluster_name"] == "B cells") == (run.labels == 1)).all()
    assert copy.obs["cluster_input"].tolist() == list(range(N))
    assert ((copy.X != data.X).nnz, copy.uns["note"]) == (0, "kept")
    export(run, url := f"memory://anndata/{name}.h5ad")
    with fsspec.open(url) as stream:
        assert anndata.read_h5ad(stream).obs["cluster"].equals(copy.obs["cluster"])


def test_the_export_has_the_levels():
    saved("a.h5ad", lambda data: data.obs.insert(0, "cluster_fine", 7))
    run = cluster("a.h5ad", method="som", k=3)
    export(run, "out.h5ad")
    obs = anndata.read_h5ad("out.h5ad").obs
    assert list(obs)[-4:-1] == ["cluster", "cluster_coarse", "cluster_fine"]
    assert obs["cluster_fine"].astype(int).tolist() == run.outputs["cluster_fine"][:].tolist()
    assert (obs["cluster_fine_input"] == 7).all()


def test_an_export_needs_the_input_that_was_clustered(command, truth):
    def refusal(line):
        said = command(f"export {line}", code=2).stderr
        assert not Path("out.h5ad").exists()
        return said

    saved("a.h5ad")
    command("run a.h5ad -o run.zarr --method fuzzy -k 3")
    assert "is an input" in refusal("run.zarr a.h5ad")
    assert "--long" in refusal("run.zarr out.h5ad --long")
    assert "name a .csv" in refusal("run.zarr out.h5ad --profiles")
    saved("a.h5ad", lambda data: data.uns.update(note="added later"))
    export(open_run("run.zarr"), "later.h5ad")
    assert anndata.read_h5ad("later.h5ad").uns["note"] == "added later"
    saved("a.h5ad", lambda data: setattr(data, "obs_names", data.obs_names[::-1]))
    assert "have changed" in refusal("run.zarr out.h5ad")
    saved("a.h5ad", lambda data: data.obsm.update(X_pca=-data.obsm["X_pca"]))
    assert "have changed" in refusal("run.zarr out.h5ad")
    os.remove("a.h5ad")
    assert "is gone" in refusal("run.zarr out.h5ad")
    command("run data.csv -o table.zarr --method fuzzy -k 3")
    assert "not one AnnData" in refusal("table.zarr out.h5ad")


def test_an_export_that_was_saved_again_is_the_users(command):
    with using_anndata():
        anndata.AnnData(np.random.default_rng(0).random((60, 3))).write_h5ad("in.h5ad")
    command("run in.h5ad -o run.zarr --method bee -k 2")
    for _ in range(2):
        command("export run.zarr out.h5ad")
    with using_anndata():
        anndata.read_h5ad("out.h5ad").write_h5ad("out.h5ad")
    assert "not an earlier export" in command("export run.zarr out.h5ad", code=2).stderr
    command("export run.zarr out.h5ad --overwrite")
    assert "an input" in command("export run.zarr in.h5ad --overwrite", code=2).stderr
