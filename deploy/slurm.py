"""Run a job file on Slurm: `pip install dask-jobqueue`, then `python slurm.py JOB.toml`.

The output and the current folder must lie on a file system that the nodes share. Set the queue, the
account and the network interface in Dask's jobqueue.yaml.
"""

import argparse
import subprocess
import sys

from dask_jobqueue import SLURMCluster
from distributed import Client

from swarmcluster.flows import Job, run_job

WAIT = "12h"  # a batch queue can take far longer than a job waits by default


def cluster(cores: int, memory: str, walltime: str) -> SLURMCluster:
    """A cluster without nodes yet. They must reach its scheduler, so TLS keeps others out."""
    return SLURMCluster(
        cores=cores,
        processes=cores,
        memory=memory,
        walltime=walltime,
        security=True,
        shared_temp_directory=".",  # for the workers' keys
        scheduler_options={"dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--dashboard-address", "127.0.0.1:0"],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", metavar="JOB.toml")
    parser.add_argument("--nodes", type=int, default=8)
    parser.add_argument("--cores", type=int, default=16, help="of each node")
    parser.add_argument("--memory", default="64GB", help="of each node")
    parser.add_argument("--walltime", default="04:00:00")
    given = parser.parse_args()
    job = Job.from_file(given.job, scheduler=None, wait_for_workers=WAIT)
    with cluster(given.cores, given.memory, given.walltime) as nodes, Client(nodes):
        # Dask would only log a refusal, such as of the queue or the memory, and the job would wait.
        if subprocess.run(["sbatch", "--test-only"], input=nodes.job_script().encode()).returncode:
            sys.exit("Slurm refuses the workers' script.")
        nodes.scale(jobs=given.nodes)
        print(run_job(job))
