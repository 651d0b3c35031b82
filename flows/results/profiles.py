"""Turn the clusters' stored profiles into a DataFrame."""

from typing import TYPE_CHECKING, Any

import numpy as np

from swarmcluster.flows.record.declared import Described, Profiles, Scores
from swarmcluster.flows.results.notations import with_circles, written
from swarmcluster.storage.store.arrays import Array

if TYPE_CHECKING:
    import pandas as pd

_MOST_LISTED_LEVELS = 12  # a described category with more has only its commonest value given


def profile_frame(scores: Scores, stability: Array | None, files: list[str]) -> "pd.DataFrame":
    """Build `run.profiles`: a DataFrame with a line for each cluster that has rows.

    It holds the cluster's size and scores, and its averages in the input's own units.
    """
    import pandas as pd

    sizes = scores["sizes"]
    numbers = scores["numbers"]
    several = scores["metrics"]["silhouette"] is not None
    given: dict[str, Any] = {
        "cluster": numbers,
        "rows": sizes,
        "share": sizes / max(sizes.sum() + scores["metrics"]["noise"], 1),
        "weight": scores["weights"],
        "members": scores["members"],
        "silhouette": scores["silhouettes"] if several else np.nan,
        "spread": scores["spreads"],
        "stability": np.nan if stability is None else stability,
    }
    if scores["classes"]:
        given |= {"class": scores["classes"]["names"], "class share": scores["classes"]["shares"]}
    if profiles := scores["profiles"]:
        given |= _profile_columns(profiles)
    if described := scores["described"]:
        given |= _described_columns(described)
    if amounts := scores["amounts"]:
        names = [f"{name} share of total" for name in amounts["columns"]]
        given |= dict(zip(names, amounts["shares"].T, strict=True))
    frame = pd.DataFrame({name: values for name, values in given.items() if values is not None})
    if scores["weights"] is not None:  # rows that weigh nothing have no average
        averages = frame.columns[frame.columns.get_loc("silhouette") :]
        frame.loc[scores["weights"] == 0, averages] = np.nan
    if scores["files"] is not None:
        by_file = pd.DataFrame(scores["files"][:-1], columns=[f"rows in {name}" for name in files])
        frame = pd.concat([frame, by_file], axis=1)
    return frame[sizes > 0].sort_values("cluster", ignore_index=True)


def _profile_columns(profiles: Profiles) -> dict[str, Any]:
    """The profile table's columns for input columns, by heading, each with a value a cluster.

    A number gives its mean, median and standard deviation. A category gives its commonest value,
    and that value's share. Tags give the commonest, and the share of each. A circle or an ordered
    column also has its mean in words, as `typical`.
    """
    profiles, _ = with_circles(profiles)
    columns: dict[str, Any] = {}
    statistics = {"mean": profiles["means"], "median": profiles["medians"], "sd": profiles["sds"]}
    for name, kind, span in feature_spans(profiles):
        if kind in ("category", "tags"):
            levels = np.array([level_of(profiles["columns"][j], name) for j in span], object)
            shares = profiles["means"][:, span]
            columns[f"{name} top"] = levels[shares.argmax(axis=1)]
            columns[f"{name} top share"] = shares.max(axis=1)
            if kind == "tags":
                columns |= {
                    f"{profiles['columns'][j]} share": profiles["means"][:, j] for j in span
                }
            continue
        notation = profiles.get("notations", {}).get(name, {})
        if kind == "circle" or "labels" in notation:
            means = profiles["means"][:, span.start].tolist()
            columns[f"{name} typical"] = np.array([written(x, notation) for x in means], object)
        for j in span:
            for statistic, values in statistics.items():
                if values is not None and (kind, statistic) != ("circle", "median"):
                    columns[f"{profiles['columns'][j]} {statistic}"] = values[:, j]
    return columns


def _described_columns(described: Described) -> dict[str, Any]:
    """The profile table's columns for input columns that were not clustered, by heading.

    A category of few values also gives the share of each. A cluster in which a column is empty has
    NaN there.
    """
    columns: dict[str, Any] = {}
    for (name, kind, span), known in zip(
        feature_spans(described), described["known"].T, strict=True
    ):
        names = described["columns"][span.start : span.stop]
        means = described["means"][:, span]
        own = _profile_columns(
            Profiles(
                columns=names,
                features=[(name, kind, len(span))],
                means=means,
                sds=described["sds"][:, span],
                medians=None,
                notations=described.get("notations", {}),
            )
        )
        if kind == "category" and len(span) <= _MOST_LISTED_LEVELS:
            own |= {f"{level} share": means[:, j] for j, level in enumerate(names)}
        columns |= {title: np.where(known > 0, values, np.nan) for title, values in own.items()}
    return columns


def feature_spans(profiles: Profiles) -> list[tuple[str, str, range]]:
    """List each input column's name and kind, and the positions of its columns in a profile."""
    ends = np.cumsum([width for _, _, width in profiles["features"]]).tolist()
    return [
        (name, kind, range(end - width, end))
        for (name, kind, width), end in zip(profiles["features"], ends, strict=True)
    ]


def level_of(column: str, feature: str) -> str:
    """The category value in a profile column's name: "region=north" gives "north"."""
    return column.removeprefix(f"{feature}=")
