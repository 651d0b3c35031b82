import pickle
import shutil

import numpy as np
import pytest
import scipy.sparse

from swarmcluster.storage.errors import StoreError
from swarmcluster.storage.store.runs import Generation


@pytest.fixture
def generation(tmp_path):
    return Generation(str(tmp_path / "one"))


def test_every_kind_of_value_comes_back(generation):
    nested = {
        "plain": [None, True, 2**70, 0.1, "text", (1, 2)],
        "odd floats": [float("inf"), float("nan")],
        "scalars": [np.float32(0.1), np.int64(2**60 + 1), np.bool_(False)],
        "../A": np.eye(3, dtype="f4"),
        "../a": np.array(7),
        "large": np.arange(2**17).reshape(2, -1),
        "swapped": np.arange(3, dtype=">i2"),
        "$": {"zarr.json": np.array(["x", "é"])},
    }
    generation.save("nested", nested | {"sparse": scipy.sparse.eye_array(4, format="csr")})
    back = generation.load("nested")
    assert back.pop("sparse").trace() == 4
    np.testing.assert_equal(back, nested)
    assert [type(value) for value in back["scalars"]] == [np.float32, np.int64, np.bool_]


def test_small_blocks_share_an_object_in_an_object_store(tmp_path):
    workspace = Generation(f"local://{tmp_path}/one").workspace()
    blocks = [np.arange(n) + n for n in (3, 1, 4)]
    workspace.save("state", workspace.write_many("small", 5, blocks))
    pieces = workspace.load("state")
    np.testing.assert_equal([piece[:] for piece in pieces], blocks)
    assert pieces[2][1:9].tolist() == [5, 6, 7]
    assert len([*tmp_path.glob("one/pieces/small/*/c.*")]) == 1


def test_an_object_is_refused_not_pickled(generation):
    with pytest.raises(TypeError, match=r"a\.0 is a set"):
        generation.save("nested", {"a": [{1}]})


def test_a_failed_checkpoint_leaves_the_last_one(generation):
    workspace = generation.workspace()
    assert workspace.load("state") is None
    workspace.save("state", {"centres": np.zeros(3)})
    with pytest.raises(TypeError):
        workspace.save("state", {"centres": np.ones(3), "then": object()})
    assert workspace.load("state")["centres"].tolist() == [0, 0, 0]
    workspace.save("state", {"centres": np.full(3, 2)})
    assert workspace.load("state")["centres"].tolist() == [2, 2, 2]


def test_only_the_pieces_of_a_saved_value_outlive_the_workspace(generation, tmp_path):
    workspace = generation.workspace()
    nodes = workspace.write("nodes", 0, np.arange(5))
    scratch = workspace.write("scratch", 0, np.arange(5))
    workspace.save("state", [scratch])
    generation.save("model", {"nodes": [nodes]})
    generation.clear_workspace()
    assert workspace.load("state") is None
    with pytest.raises(StoreError, match="missing"):
        scratch[:]

    shutil.move(generation.url, tmp_path / "moved")
    other = Generation(str(tmp_path / "other"))
    other.workspace().write("nodes", 0, np.zeros(5))
    other.save("model", Generation(str(tmp_path / "moved")).load("model"))
    other.clear_workspace()
    shutil.rmtree(tmp_path / "moved")
    assert other.load("model")["nodes"][0][1:3].tolist() == [1, 2]


def test_a_slice_of_a_piece_reads_only_its_chunks(generation, tmp_path):
    piece = generation.workspace().write("x", 0, np.ones((2**16, 64), "f4"))
    chunks = sorted((tmp_path / "one/pieces/x/0").glob("c.*"))
    assert len(chunks) == 8
    for chunk in chunks[1:]:
        chunk.unlink()
    assert piece[100:200].sum() == 6400


def test_a_changed_number_is_noticed(generation, tmp_path):
    generation.save("nested", {"n_clusters": 31337})
    path = tmp_path / "one/nested/zarr.json"
    path.write_text(path.read_text().replace("31337", "31338"))
    with pytest.raises(StoreError, match=r"nested/zarr\.json is damaged"):
        Generation(generation.url).load("nested")


def test_a_generation_goes_to_a_task_without_what_it_has_read(tmp_path):
    generation = Generation(str(tmp_path))
    generation.save("part", list(range(10_000)))
    sent = pickle.dumps(generation)
    assert len(sent) < 1000
    assert pickle.loads(sent).load("part") == generation.load("part")
