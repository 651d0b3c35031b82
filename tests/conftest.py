import gc
import os

os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# Test workers share the cores, and idle threads of these libraries would spin on them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

import pytest
from hypothesis import settings

from swarmcluster.flows.runtime.allocator import OBJECTS_BETWEEN_COLLECTIONS

pytest_plugins = ["command_fixtures", "table_fixtures"]

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# As in the command. Each full collection walks the objects of all libraries and compiled kernels.
gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes. They are not the default scheduler until `on_workers` says so."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as started:
        yield started


@pytest.fixture
def on_workers(cluster):
    """`with on_workers():` sends the work inside to the two worker processes."""
    from distributed import Client

    return lambda: Client(cluster)


@pytest.fixture
def small_blocks(monkeypatch):
    """Blocks of 256 rows, so that small data crosses many block boundaries."""
    monkeypatch.setattr("swarmcluster.clustering.core.rows._MOST_ROWS", 256)
