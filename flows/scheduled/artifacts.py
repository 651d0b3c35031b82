"""The tables that Prefect shows of a finished run. They hold no cell's value, and so no title."""

from typing import Any

from swarmcluster.flows.results.monitoring import largest_changes
from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.flows.results.summary import metric_rows

_MOST_ROWS = 200


def artifact_tables(run: StoredRun) -> dict[str, list[dict[str, Any]]]:
    """Each table by its name. One of drift is made even if it is empty, to replace the last."""
    tables = {"metrics": [{"metric": name, "value": value} for name, value in metric_rows(run)]}
    if run.monitoring:
        tables["shares"] = largest_changes(run.monitoring["shares"])[:_MOST_ROWS]
        tables["drift"] = _drift_table(run.monitoring["drifted"])
    elif run.changes:
        tables["drift"] = _drift_table(run.changes["columns"])
    return tables


def _drift_table(drifted: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The most changed columns, without their details, which quote values."""
    keys = "column", "change", "text", "size"
    return [{key: one[key] for key in keys} for one in drifted[:_MOST_ROWS]]
