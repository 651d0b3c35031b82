"""Run a job file on Slurm: `pip install dask-jobqueue`, then `python slurm.py JOB.toml`.

The output must lie on a file system that the nodes share. Set the queue, the account and the
network interface in Dask's jobqueue.yaml.
"""

import sys

from dask_jobqueue import SLURMCluster
from distributed import Client

from swarmcluster.flows import Job, run_job

NODES = 8
WAIT = "12h"  # a batch queue can take far longer than a job waits by default


def cluster() -> SLURMCluster:
    """The nodes must reach the scheduler, so it cannot be on loopback. TLS keeps others out."""
    return SLURMCluster(
        cores=16,
        processes=16,
        memory="64GB",
        walltime="04:00:00",
        security=True,
        scheduler_options={"dashboard_address": "127.0.0.1:0"},
    )


if __name__ == "__main__":
    job = Job.from_file(sys.argv[1], scheduler=None, wait_for_workers=WAIT)
    with cluster() as nodes, Client(nodes):
        nodes.scale(jobs=NODES)
        print(run_job(job))
