import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from swarmcluster.storage.errors import StoreError
from swarmcluster.storage.store import arrays, runs
from swarmcluster.storage.store.lease import Lease

HOLD = """
import sys
from swarmcluster.storage.store.lease import Lease
with Lease(sys.argv[1]):
    print(flush=True)
    input()
"""


def test_a_live_process_keeps_its_lease_and_a_dead_one_loses_it_at_once(tmp_path):
    command = [sys.executable, "-c", HOLD, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(StoreError, match=f"process {holder.pid}"), Lease(str(tmp_path)):
            pass
        holder.kill()
    with Lease(str(tmp_path)) as lease:
        assert lease.is_held()
    assert not list(tmp_path.iterdir())


def test_another_hosts_lease_holds_until_it_expires(tmp_path):
    claim = {"host": "elsewhere", "processes": "", "pid": 1, "started": 0}
    arrays.create_group(f"{tmp_path}/lease-0", claim | {"expires": time.time() + 60})
    with pytest.raises(StoreError, match="on elsewhere"), Lease(str(tmp_path)):
        pass
    arrays.create_group(f"{tmp_path}/lease-0", claim | {"expires": time.time() - 1})
    with Lease(str(tmp_path)) as lease:
        assert lease.is_held()


def test_of_writers_that_start_together_exactly_one_holds(tmp_path):
    start, done = threading.Barrier(4), threading.Barrier(4)

    def holds(_):
        start.wait()
        try:
            with Lease(str(tmp_path)):
                done.wait()
                return True
        except StoreError:
            done.wait()
            return False

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(holds, range(4))) == 1


def test_a_writer_that_was_taken_over_cannot_publish(tmp_path):
    with runs.writing(str(tmp_path)) as writer:
        generation = writer.begin({"key": "a"})
        next(tmp_path.glob("lease-*/zarr.json")).unlink()
        with pytest.raises(StoreError, match="took over"):
            writer.publish(generation)
    assert runs.published(str(tmp_path)) is None
