"""The tables that Prefect shows of a finished run. They hold no cell's value, and so no title."""

from typing import Any

from swarmcluster.flows.results.monitoring import largest_changes
from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.flows.results.summary import metric_rows
from swarmcluster.flows.scheduled.failures import without_values

_MOST_ROWS = 200


def artifact_tables(run: StoredRun) -> dict[str, list[dict[str, Any]]]:
    """Each table by its name. One of drift is made even if it is empty, to replace the last."""
    tables = {"metrics": [{"metric": name, "value": value} for name, value in metric_rows(run)]}
    if run.monitoring:
        tables["shares"] = largest_changes(run.monitoring["shares"])[:_MOST_ROWS]
        tables["drift"] = _drift_table(run, run.monitoring["drifted"])
    elif run.changes:
        tables["drift"] = _drift_table(run, run.changes["columns"])
    return tables


def nameable_columns(run: StoredRun) -> list[str]:
    """The columns that Prefect may hear of. A log's shares are named after its cells' values."""
    names = [*run.table.schema.names, *run.preparation["columns"], *run.preparation["left_out"]]
    return [name for name in names if not (run.job.per and "_share" in name)]


def _drift_table(run: StoredRun, drifted: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The most changed columns, without their details, which quote values."""
    names = set(nameable_columns(run))
    return [
        {
            "column": one["column"] if one["column"] in names else "…",
            "change": one["change"],
            "text": without_values(one["text"], names),
            "size": one["size"],
        }
        for one in drifted[:_MOST_ROWS]
    ]
