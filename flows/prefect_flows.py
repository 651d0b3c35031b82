"""The entry points of Prefect deployments."""

from swarmcluster.flows.scheduled.flows import cluster_flow, predict_flow

__all__ = ["cluster_flow", "predict_flow"]
