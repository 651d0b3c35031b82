"""The settings of a job, its stages, the Prefect flows and the report."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from swarmcluster.flows.job import Job as Job
    from swarmcluster.flows.prefect_flows import cluster_flow as cluster_flow
    from swarmcluster.flows.prefect_flows import predict_flow as predict_flow
    from swarmcluster.flows.run import run_job as run_job

# Names load on first use: Prefect alone takes two seconds to import.
_MODULES = {
    "Job": "job",
    "cluster_flow": "prefect_flows",
    "predict_flow": "prefect_flows",
    "run_job": "run",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
