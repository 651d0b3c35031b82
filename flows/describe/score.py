"""The score stage: a run's metrics, and the little that its report needs to know of the rows.

Arrays in the result are indexed by the model's labels. `numbers` gives the user's number for each.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse
from sklearn.utils.extmath import randomized_svd

from swarmcluster.clustering.core.rows import Columns
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.agreement import Contingency
from swarmcluster.clustering.metrics.counts import compare_with_truth
from swarmcluster.clustering.metrics.geometry import Geometry, measure
from swarmcluster.clustering.metrics.moments import per
from swarmcluster.clustering.metrics.profiles import profile, typical_rows
from swarmcluster.flows.prepare.rows import Prepared, Transform, needed_layout
from swarmcluster.storage.table.stored import Table

if TYPE_CHECKING:
    import pandas as pd

METRIC_NAMES = {
    "silhouette": "Silhouette",
    "davies_bouldin": "Davies-Bouldin",
    "dunn": "Dunn",
    "spread": "Spread",
    "f_measure": "F-measure",
    "ari": "ARI",
    "nmi": "NMI",
    "bcubed_f": "BCubed F",
    "bcubed_precision": "BCubed precision",
    "bcubed_recall": "BCubed recall",
}

_TYPICAL_ROWS = 3
_WIDEST_SPARSE_PROFILE = 1024  # a profile is dense: clusters × columns
# Half of the map's rows are shared out by size and half equally, so that small clusters show.
# Rows that need no embedding cost nothing to draw, so a flat map gets more.
_MAP_ROWS, _FLAT_MAP_ROWS, _FEWEST_ON_MAP = 1400, 5000, 8
_MAP_DIMENSIONS = 32


def score(
    table: Table,
    prepared: Prepared,
    outputs: Columns,
    numbers: Array,
    *,
    metric: str,
    seed: int,
) -> dict[str, Any]:
    """Read the prepared rows once and the original columns once, and return a workspace tree."""
    k = len(numbers)
    labels = {name: outputs[name] for name in ("labels", "member_of") if name in outputs}
    rows = prepared.rows.attach(**labels)
    geometry = measure(rows, k, metric=metric, seed=seed)
    census = geometry.census
    typical = typical_rows(geometry, _TYPICAL_ROWS)
    typical[typical >= 0] = prepared.positions(typical[typical >= 0])
    tree: dict[str, Any] = {
        "metrics": _counts(table.n_rows, census.sizes, numbers) | geometry.figures,
        "numbers": np.asarray(numbers),
        "sizes": census.sizes[:k],
        "weights": census.mass[:k] if table.weights else None,
        "members": census.members[:k] if "member_of" in labels else None,
        "centres": geometry.centres,
        "spreads": geometry.spreads,
        "silhouettes": geometry.silhouettes,
        "nearest": geometry.nearest,
        "typical": typical,
        "profiles": None,
        "classes": None,
    }
    if table.truth:
        overlapping = "member_of" in labels and table.truth_is_list
        figures, shared = compare_with_truth(
            rows.attach(truth=prepared.select(table.truth)),
            k,
            max(len(table.classes), 1),
            overlapping=overlapping,
            seed=seed,
        )
        tree["metrics"] |= figures
        tree["classes"] = _commonest_classes(shared, table.classes)
    in_units = None
    original = prepared.original
    if original is not None and not (table.sparse and original.width > _WIDEST_SPARSE_PROFILE):
        found = profile(original.attach(labels=labels["labels"]), geometry.sample, k)
        in_units = found.sampled
        tree["profiles"] = {
            "columns": list(prepared.feature_names),
            "features": _features(prepared.transform),
            "means": found.moments.means,
            "sds": np.sqrt(found.moments.variances),
            "medians": found.medians,
        }
    return tree | {"map": _map(geometry, in_units, seed)}


def _counts(n_rows: int, sizes: Array, numbers: Array) -> dict[str, Any]:
    return {
        "n_rows": n_rows,
        "n_clusters": int(np.count_nonzero(sizes[:-1])),
        "noise": int(sizes[-1]),
        "set_aside": n_rows - int(sizes.sum()),
        "sizes": {str(numbers[c]): int(sizes[c]) for c in np.argsort(numbers) if sizes[c]},
    }


def _features(transform: Transform) -> list[tuple[str, str, int]]:
    """The name, kind and width of each input column, in the order of the original rows."""
    layout = needed_layout(transform)
    levels = zip(layout.categories, transform["levels"], strict=True)
    numeric = [(name, kind, width) for name, kind, width in layout.features if width]
    return numeric + [(name, "category", len(values)) for name, values in levels]


def _commonest_classes(table: Contingency, names: Any) -> dict[str, Any]:
    by_cluster = scipy.sparse.csc_array(table.shared)
    shares = per(by_cluster.max(axis=0).toarray().ravel(), table.clusters)
    best = np.ravel(by_cluster.argmax(axis=0))
    found = [str(names[t]) if share else "" for t, share in zip(best, shares, strict=True)]
    return {"names": found, "shares": shares}


def _map(geometry: Geometry, in_units: Array | None, seed: int) -> dict[str, Any]:
    """Some rows of every cluster: in the user's own one or two columns, or principal components."""
    sample, sizes = geometry.sample, geometry.census.sizes
    budget = _FLAT_MAP_ROWS if sample.x.shape[1] <= 2 else _MAP_ROWS
    quota = budget / 2 * (sizes / sizes.sum() + 1 / np.count_nonzero(sizes))
    shown = sample.ranks() < quota.clip(_FEWEST_ON_MAP)[sample.labels]
    x, labels = sample.x[shown], sample.labels[shown]
    plain = in_units is not None and _only_rescaled(in_units[shown], x)
    if in_units is not None and plain:
        x = in_units[shown]
    elif x.shape[1] > 2:
        x = x - x.mean(axis=0)
        x = x @ randomized_svd(x, _MAP_DIMENSIONS, n_iter=1, random_state=seed)[2].T
    return {"points": x, "labels": np.where(labels < len(sizes) - 1, labels, -1), "plain": plain}


def _only_rescaled(original: Array, prepared: Array) -> bool:
    """Whether a plot of the original columns shows the rows as the method saw them."""
    if original.shape != prepared.shape or original.shape[1] > 2:
        return False
    a, b = (per(x - x.min(axis=0), np.ptp(x, axis=0)) for x in (original, prepared))
    return np.allclose(a, b, atol=0.01)


def profile_frame(scores: dict[str, Any]) -> "pd.DataFrame":
    """One line for each cluster that has rows, with its columns in their original units."""
    import pandas as pd

    sizes, numbers = scores["sizes"], scores["numbers"]
    several = scores["metrics"]["silhouette"] is not None
    given = {
        "cluster": numbers,
        "rows": sizes,
        "share": sizes / max(sizes.sum() + scores["metrics"]["noise"], 1),
        "weight": scores["weights"],
        "members": scores["members"],
        "silhouette": scores["silhouettes"] if several else np.nan,
        "spread": scores["spreads"],
    }
    if scores["classes"]:
        given |= {"class": scores["classes"]["names"], "class share": scores["classes"]["shares"]}
    if profiles := scores["profiles"]:
        given |= _profile_columns(profiles)
    frame = pd.DataFrame({name: values for name, values in given.items() if values is not None})
    if scores["weights"] is not None:  # rows that weigh nothing have no average
        averages = frame.columns[frame.columns.get_loc("silhouette") :]
        frame.loc[scores["weights"] == 0, averages] = np.nan
    return frame[sizes > 0].sort_values("cluster", ignore_index=True)


def _profile_columns(profiles: dict[str, Any]) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for name, kind, span in feature_spans(profiles):
        if kind == "category":
            levels = np.array([level_of(profiles["columns"][j], name) for j in span], object)
            shares = profiles["means"][:, span]
            columns[f"{name} top"] = levels[shares.argmax(axis=1)]
            columns[f"{name} top share"] = shares.max(axis=1)
            continue
        for j in span:
            for statistic in ("mean", "median", "sd"):
                if (values := profiles[f"{statistic}s"]) is not None:
                    columns[f"{profiles['columns'][j]} {statistic}"] = values[:, j]
    return columns


def feature_spans(profiles: dict[str, Any]) -> list[tuple[str, str, range]]:
    """Each input column's name and kind, and the profile's columns that it became."""
    ends = np.cumsum([width for _, _, width in profiles["features"]]).tolist()
    return [
        (name, kind, range(end - width, end))
        for (name, kind, width), end in zip(profiles["features"], ends, strict=True)
    ]


def level_of(column: str, feature: str) -> str:
    """The category for which a column of zeros and ones stands."""
    return column.removeprefix(f"{feature}=")
