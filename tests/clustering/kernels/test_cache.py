import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
INNER = """
from swarmcluster.clustering.kernels.jit import inlined
@inlined
def inner(): return {}
"""
OUTER = """
from swarmcluster.clustering.kernels.jit import kernel
from swarmcluster.clustering.kernels.inner import inner
@kernel
def outer(): return inner()
"""
CALL = """
from swarmcluster.clustering.kernels.outer import outer
print(outer(), outer.stats.cache_hits.total())
"""


@pytest.fixture
def kernels(tmp_path):
    """The kernels' folder in a copy of the package, with a kernel that calls into another file."""
    package = tmp_path / "swarmcluster"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "clustering", package / "clustering", ignore=ignore)
    shutil.copy(ROOT / "src/swarmcluster/__init__.py", package)
    (package / "clustering/kernels/inner.py").write_text(INNER.format(1))
    (package / "clustering/kernels/outer.py").write_text(OUTER)
    return package / "clustering/kernels"


def value_and_cache_hits(folder, code=CALL, **environment):
    environment = os.environ | {"PYTHONPATH": str(folder), "NUMBA_CACHE_DIR": ""} | environment
    return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).split()


def test_the_cache_is_keyed_on_all_kernel_sources(kernels, tmp_path):
    assert value_and_cache_hits(tmp_path) == ["1", "0"]
    (kernels / "inner.py").write_text(INNER.format(22))
    assert value_and_cache_hits(tmp_path) == ["22", "0"]
    assert value_and_cache_hits(tmp_path) == ["22", "1"]
    with (kernels / "simd.py").open("a") as simd:
        simd.write("# changed\n")
    assert value_and_cache_hits(tmp_path) == ["22", "0"]
    assert len(list(kernels.glob("__pycache__/outer.*.nbc"))) == 1


def test_kernels_work_where_no_cache_can_be_written(kernels, tmp_path):
    """Files stand where the folders would go, since permissions do not stop root."""
    for folder in {source.parent for source in tmp_path.rglob("*.py")}:
        (folder / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(home))
    code = f"from swarmcluster import BeeKMeans{CALL}"
    assert value_and_cache_hits(tmp_path, code, **nowhere) == ["1", "0"]
    assert not list(tmp_path.rglob("*.nbi"))
