"""A temporary run lasts as long as it is used, and no longer than its process."""

import gc
import os
import pickle
import signal
import subprocess
import sys
import tempfile

import numpy as np
import pytest
from declared import departures_of_run
from samples import blobs

from swarmcluster import cluster, open_run
from swarmcluster.storage import temporary
from swarmcluster.storage.errors import StoreError

X = blobs(200, 3)[0]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def test_what_comes_from_it_outlasts_it(scratch):
    run = cluster(X, method="ant", k=4)
    labels, output, new = run.labels, run.outputs["labels"], run.predict(X)
    pickled = pickle.dumps([run.estimator, output, new])
    kept = [new.save("saved").url, run.predict(X, output="written").url]
    del run, new
    gc.collect()
    np.testing.assert_array_equal(output[:], labels)
    del output
    gc.collect()
    assert not list(scratch.iterdir())

    estimator, output, new = pickle.loads(pickled)
    assert len(estimator.predict(X + 0.01)) == len(output)
    assert new.has_model
    for url in kept:
        assert departures_of_run(url) == []
        np.testing.assert_array_equal(open_run(url).predict(X).labels, labels)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_leaves_nothing_behind(ending, scratch):
    code = (
        "import os; from swarmcluster.storage import temporary; held = temporary.Folder(); "
        f"open(held.path + '/rows', 'w'); os.kill(os.getpid(), {ending.value})"
    )
    ended = subprocess.run([sys.executable, "-c", code], env=os.environ | {"TMPDIR": str(scratch)})
    assert ended.returncode == -ending
    if ending == signal.SIGKILL:
        temporary.Folder().remove()
    assert not list(scratch.iterdir())


def test_a_run_that_was_replaced_is_not_taken_for_its_replacement():
    old = cluster(X, method="bee", k=2, output="run")
    cluster(X, method="bee", k=3, output="run", overwrite=True)
    for use in (
        lambda: old.predict(X),
        lambda: cluster(X, previous=old),
        lambda: old.recut(4),
        lambda: old.save("run", overwrite=True),
    ):
        with pytest.raises(StoreError, match="has been replaced"):
            use()
