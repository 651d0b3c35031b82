"""A run or a budget in a few lines of text, or as JSON."""

import textwrap
from collections.abc import Iterable
from typing import Any

from dask.utils import format_bytes

from swarmcluster.flows.record.declared import Family
from swarmcluster.flows.results.monitoring import changed_shares, drift_lines
from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.flows.results.traits import cluster_keywords
from swarmcluster.flows.results.wording import METRIC_NAMES, edit, percent
from swarmcluster.flows.runtime.budget import Budget
from swarmcluster.flows.runtime.notices import printable
from swarmcluster.storage.wording import count, listed

_MOST_CLUSTERS, _MOST_COLUMNS, _KEYWORDS, _LINE = 20, 30, 6, 100
_MOST_FAMILIES = 16
_FEWEST_A_FAMILY = 2  # clusters listed under it


def run_as_json(run: StoredRun) -> dict[str, Any]:
    """A run's summary as JSON, with all that the text says."""
    return {
        "run": run.url,
        "kind": run.kind,
        "method": run.method,
        "reason": run.reason,
        "metric": run.space["metric"],
        "verdict": run.verdict._asdict(),
        "names": {str(number): name for number, name in run.names.items()},
        "titles": {str(number): title for number, title in run.titles.items()},
        "families": {str(number): family for number, family in run.families.items()},
        "stability": {str(number): value for number, value in run.stability.items()},
        "table_versions": run.table.versions,
        "n_rows": run.metrics["n_rows"],
        "n_clusters": run.metrics["n_clusters"],
        **run.preparation,
        "metrics": run.metrics,
        "topics": run.topics,
        "changes": run.changes,
        "monitoring": run.monitoring,
        "notices": run.notices,
        "seconds": run.record["stages"],
    }


def metric_rows(run: StoredRun) -> list[tuple[str, Any]]:
    """The counts and the measures that are defined for this run, by their display names."""
    metrics = run.metrics
    counts = {
        "n_rows": "Rows",
        "n_clusters": "Clusters",
        "noise": "Noise",
        "set_aside": "Set aside",
    }
    names = counts | METRIC_NAMES
    return [(name, metrics[key]) for key, name in names.items() if metrics.get(key) is not None]


def run_as_text(run: StoredRun) -> str:
    """A run's summary as text: what was clustered, what was found, and how good it is."""
    own_lines = run.method_lines()  # first, so that the model is gone before the scores are read
    metrics, preparation = run.metrics, run.preparation
    apart = {"noise": metrics["noise"], "set aside": metrics["set_aside"]}
    left_out = [f"{name} ({reason})" for name, reason in preparation["left_out"].items()]
    facts = {
        "Method": run.reason and f"{run.method}: {run.reason}",
        "Input": listed(f"version {n} of {name}" for name, n in run.table.versions.items()),
        "Columns": listed(preparation["columns"], _MOST_COLUMNS),
        "Left out": listed(left_out, _MOST_COLUMNS) or "none",
        "Scaling": preparation["scaling"],
        "Steps": "; ".join(preparation["steps"]),
        "Edits": "; ".join(map(edit, run.edits)),
        "No cluster": ", ".join(f"{n:,} {name}" for name, n in apart.items() if n),
        **{
            name: f"{metrics[key]:.3f}"
            for key, name in METRIC_NAMES.items()
            if metrics.get(key) is not None
        },
        **own_lines,
    }
    told = [*facts.items(), *_changes(run.changes), *_monitoring(run.monitoring), ("Run", run.url)]
    families = f" and {len(run.families):,} families" if run.families else ""
    lines = [
        f"{metrics['n_rows']:,} rows in {count(metrics['n_clusters'], 'cluster')}{families} "
        f"({run.method}, {run.space['metric']}, {sum(run.record['stages'].values()):.1f} s)",
        textwrap.fill(". ".join(run.verdict), _LINE),
        "",
        *(_sizes_by_family(run) if run.families else _sizes(run)),
        "",
        *_aligned([(name, value) for name, value in told if value], "<<"),
    ]
    return "\n".join(lines)


def _sizes(run: StoredRun) -> list[str]:
    """The lines of the table of the largest clusters: their sizes, stability and titles."""
    sizes = sorted(run.metrics["sizes"].items(), key=lambda item: (-item[1], int(item[0])))
    lines = _table(run, [_cluster_row(run, int(number)) for number, _ in sizes[:_MOST_CLUSTERS]])
    if len(sizes) > _MOST_CLUSTERS:
        lines.append(f"and {len(sizes) - _MOST_CLUSTERS:,} smaller clusters")
    return lines


def _sizes_by_family(run: StoredRun) -> list[str]:
    """The same table with the largest families, each above its largest clusters."""
    rows: list[tuple[str, ...]] = []
    for number, family, shown in listed_families(run):
        title = family["title"]
        if len(shown) < len(family["clusters"]):
            title += f" ({len(shown)} of {len(family['clusters']):,} clusters)"
        share = _share(family["rows"] / run.metrics["n_rows"])
        rows.append((f"Family {number}", f"{family['rows']:,}", share, "", "", title, ""))
        rows += [_cluster_row(run, cluster, indent="  ") for cluster in shown]
    lines = _table(run, rows)
    if len(run.families) > _MOST_FAMILIES:
        lines.append(f"and {len(run.families) - _MOST_FAMILIES:,} smaller families")
    return lines


def listed_families(run: StoredRun) -> list[tuple[int, Family, list[int]]]:
    """The families that a summary lists, by number, each with the clusters listed under it."""
    largest = list(run.families.items())[:_MOST_FAMILIES]
    most = None
    if largest and run.metrics["n_clusters"] > _MOST_CLUSTERS:
        most = max(_MOST_CLUSTERS // len(largest), _FEWEST_A_FAMILY)
    return [(number, family, family["clusters"][:most]) for number, family in largest]


def _cluster_row(run: StoredRun, number: int, indent: str = "") -> tuple[str, ...]:
    """A cluster's cells in the table: number, rows, share, stability, title and more keywords."""
    size = run.metrics["sizes"][str(number)]
    stability = f"{run.stability[number]:.2f}" if number in run.stability else ""
    title = run.titles[number]
    said = title.lower().split(", ")
    keywords = cluster_keywords(run.topics).get(number, [])[:_KEYWORDS]
    further = ", ".join(word for word in keywords if word.lower() not in said)
    share = _share(size / run.metrics["n_rows"])
    return str(number), f"{size:,}", share, _change(run, number), stability, indent + title, further


def _table(run: StoredRun, rows: list[tuple[str, ...]]) -> list[str]:
    """Lay out the table of clusters under its headings."""
    stability = "Stability" if run.stability else ""
    keywords = "More keywords" if any(row[-1] for row in rows) else ""
    change = "Change" if run.monitoring else ""
    headings = "Cluster", "Rows", "Share", change, stability, "Title", keywords
    return _aligned([headings, *rows], ">>>>><<")


def _change(run: StoredRun, number: int) -> str:
    """By how many points a cluster's share differs from that in the model's run, if it has one."""
    shares = run.monitoring["shares"] if run.monitoring else []
    found = next((one for one in shares if one["cluster"] == number), None)
    return "" if found is None else f"{100 * (found['now'] - found['before']):+z.1f}"


def _share(share: float) -> str:
    """Write a share as a percentage with one decimal, or more where that would round to nothing."""
    text = f"{share:.1%}"
    return percent(share) if text == "0.0%" else text


def _changes(changes: dict[str, Any] | None) -> list[tuple[str, str]]:
    """The summary's lines about the previous run, with their headings."""
    if changes is None:
        return []
    drifted = [
        f"{one['cluster']} ({listed(one['columns'], 3)})" if one["columns"] else one["cluster"]
        for one in changes["drifted"]
    ]
    return [
        ("Appeared", listed(changes["appeared"]) or "none"),
        ("Vanished", listed(changes["vanished"]) or "none"),
        ("Drifted", listed(drifted) or "none"),
        *_columns_and_ids(changes["columns"], changes["ids"]),
    ]


def _monitoring(monitoring: dict[str, Any] | None) -> list[tuple[str, str]]:
    """The summary's lines about how a prediction differs from its model's run."""
    if monitoring is None:
        return []
    return [
        ("Shares changed", changed_shares(monitoring["shares"]) or "none"),
        *_columns_and_ids(monitoring["drifted"], monitoring["ids"], "none"),
    ]


def _columns_and_ids(
    drifted: list[dict[str, Any]], ids: dict[str, Any] | None, otherwise: str = ""
) -> list[tuple[str, str]]:
    """A line for each drifted column, or else the word `otherwise`, and one for the moved IDs."""
    first, *others = drift_lines(drifted) or [otherwise]
    moved = f"{ids['moved']:,} of {ids['shared']:,}" if ids else ""
    return [("Columns drifted", first), *(("", line) for line in others), ("IDs moved", moved)]


def budget_as_json(budget: Budget) -> dict[str, Any]:
    """A dry run's estimates of memory and disk, in bytes, as JSON."""
    stages = {
        name: {
            "driver_memory": budget.driver_memory(name),
            "worker_memory": budget.worker_memory(name),
            "disk": cost.disk,
        }
        for name, cost in budget.stages.items()
    }
    return {
        "n_rows": budget.work.n_rows,
        "n_rows_is_exact": budget.work.exact,
        "width": budget.work.table_width,
        "workers": budget.workers,
        "stages": stages,
        "driver_memory": max(map(budget.driver_memory, stages)),
        "worker_memory": max(map(budget.worker_memory, stages)),
        "disk": budget.disk,
    }


def budget_as_text(budget: Budget) -> str:
    """A dry run's table of the stages, with upper estimates of what each needs."""
    figures = budget_as_json(budget)
    columns = {"driver_memory": "Memory here", "worker_memory": "In each worker", "disk": "Disk"}
    if budget.shared:
        del columns["worker_memory"]
    rows = [("Stage", *columns.values())] + [
        (name, *(format_bytes(stage[key]) for key in columns))
        for name, stage in [*figures["stages"].items(), ("at most", figures)]
    ]
    work, kind = budget.work, "thread" if budget.shared else "worker"
    size = f"{work.n_rows:,} rows" if work.exact else f"About {work.n_rows:,} rows"
    heading = f"{size}, on {count(budget.workers, kind)}. Nothing was written."
    return "\n".join([heading, "", *_aligned(rows, "<" + ">" * len(columns))])


def _aligned(rows: Iterable[tuple[str, ...]], sides: str) -> list[str]:
    """Lay rows of cells out as lines. `sides` has < or > for each column's alignment."""
    rows = [tuple(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = (zip(row, sides, widths, strict=True) for row in rows)
    return ["  ".join("{:{}{}}".format(*cell) for cell in row if cell[2]).rstrip() for row in cells]
