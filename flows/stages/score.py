"""The score stage: a run's metrics, and the summaries of the rows that its report shows."""

from typing import Any, cast

import numpy as np
import scipy.sparse
from sklearn.utils.extmath import randomized_svd

from swarmcluster.clustering.centres.means import safe_divide
from swarmcluster.clustering.core.descriptions import BroaderCluster, Cost
from swarmcluster.clustering.core.prepared import Prepared
from swarmcluster.clustering.core.rows import Columns
from swarmcluster.clustering.core.sphere import to_places
from swarmcluster.clustering.core.workspace import Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.agreement import Contingency
from swarmcluster.clustering.metrics.cluster_stats import sampled_of_each
from swarmcluster.clustering.metrics.counts import compare_with_truth
from swarmcluster.clustering.metrics.geometry import Geometry, measure
from swarmcluster.clustering.metrics.many_clusters import MANY_CLUSTERS, MOST_MEASURED, at_both_ends
from swarmcluster.clustering.metrics.profiles import profile, typical_rows
from swarmcluster.flows.describe.breakdown import MOST_CELLS, break_down
from swarmcluster.flows.describe.topics import describe_topics
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.rows import original_rows, prepared_rows
from swarmcluster.flows.preparation.transform import feature_names, needed_layout
from swarmcluster.flows.record.declared import (
    CommonestClasses,
    MapSample,
    Metrics,
    Profiles,
    Scores,
    Transform,
)
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.workload import MB, SAMPLE_BYTES, Workload
from swarmcluster.storage.table.stored import Table

_TYPICAL_ROWS = 3
_WIDEST_SPARSE_PROFILE = 1024  # a profile is dense: clusters × columns
_SAMPLED_BYTES = 40  # of a sampled row, beside its features
_SUM_BYTES = 32  # for each cluster and described value
_STORED_BYTES = 32  # for each cluster and column: a centre, a mean, a deviation and a median
_LIKELY_DESCRIBED = 1000  # values of described columns, and files
# Half of the map's rows are shared out by size and half equally, so that small clusters show.
# Rows that need no embedding cost nothing to draw, so a flat map gets more.
_MAP_ROWS, _FLAT_MAP_ROWS, _FEWEST_ON_MAP = 1400, 5000, 8
_MAP_DIMENSIONS, _MAPPED_CLUSTERS = 32, 500  # of the largest, and as many of the smallest


def run(plan: Plan, parts: Parts) -> None:
    """Store `scores` and `topics`."""
    own_scores, broader = _ask_the_model(Parts(parts.generation))
    numbers = parts.numbering["numbers"]
    given = parts.table, parts.transform, prepared_rows(parts), parts.prepared_outputs, numbers
    scores = score(*given, plan.job.seed, parts.generation.workspace("score"))
    scores["metrics"]["method"] = own_scores
    parts.scores = scores
    parts.topics = describe_topics(*given, broader)


def _ask_the_model(parts: Parts) -> tuple[dict[str, Any], list[BroaderCluster]]:
    """The method's own figures and broader clusters. The model is not held any longer."""
    own_scores = parts.estimator.scores() if parts.record["fitted_rows"] else {}
    return own_scores, [] if parts.edits else parts.estimator.broader_clusters()


def cost(work: Workload) -> Cost:
    """A sample of each measured cluster, and sums for each cluster and column."""
    k = work.likely_clusters
    n_measured = k if k <= MANY_CLUSTERS else MOST_MEASURED
    sampled = min(n_measured * sampled_of_each(n_measured), work.n_rows)
    sample = sampled * (4 * (work.width + work.dense_width) + _SAMPLED_BYTES)
    described = _SUM_BYTES * min(k * _LIKELY_DESCRIBED, MOST_CELLS)
    scoring = work.reduction_bytes + sample + described
    moments = work.moments_cost(k)
    stored = _STORED_BYTES * k * work.dense_width
    driver = SAMPLE_BYTES + scoring + sample + moments.driver + stored + work.class_bytes
    return Cost(
        work.block_bytes + scoring + moments.task,
        max(work.fit.driver, driver),
        disk=MB + described + stored + moments.disk,
    )


def score(
    table: Table,
    transform: Transform,
    prepared: Prepared,
    outputs: Columns,
    numbers: Array,
    seed: int,
    workspace: Workspace,
) -> Scores:
    """Measure the clusters, in a pass each over the prepared, original and described columns.

    `outputs` are the model's for the prepared rows, and `numbers` the run's for its labels.
    """
    k, selection = len(numbers), prepared.selection
    labels = {name: outputs[name] for name in ("labels", "member_of") if name in outputs}
    rows = prepared.rows.attach(**labels)
    geometry = measure(
        rows, k, metric=transform["metric"], seed=seed, numbers=numbers, workspace=workspace
    )
    counts = geometry.counts
    typical = typical_rows(geometry, _TYPICAL_ROWS)
    typical[typical >= 0] = selection.given_positions(typical[typical >= 0])
    metrics = _counts(table.n_rows, counts.sizes, numbers) | geometry.figures
    classes = profiles = in_units = None
    if table.truth:
        names = table.classes
        figures, shared = compare_with_truth(
            rows.attach(truth=selection.select(table.truth)),
            k,
            max(len(names), 1),
            overlapping="member_of" in labels and table.truth_is_list,
            seed=seed,
        )
        metrics |= figures
        classes = _commonest_classes(shared, names)
    original = original_rows(table, transform, selection)
    if original is not None and not (table.sparse and original.width > _WIDEST_SPARSE_PROFILE):
        found = profile(original.attach(labels=labels["labels"]), geometry.sample, k, workspace)
        in_units = found.sampled
        profiles = Profiles(
            columns=feature_names(transform),
            features=_features(transform),
            means=found.moments.means,
            sds=found.moments.deviations,
            medians=found.medians,
        )
    described, amounts, files = break_down(table, transform, selection, labels["labels"], k)
    return Scores(
        metrics=cast(Metrics, metrics | {"method": {}}),
        numbers=np.asarray(numbers),
        sizes=counts.sizes[:k],
        weights=counts.mass[:k] if table.weights else None,
        members=counts.members[:k] if "member_of" in labels else None,
        centres=geometry.centres,
        spreads=geometry.spreads,
        silhouettes=geometry.silhouettes,
        nearest=geometry.nearest,
        typical=typical,
        profiles=profiles,
        described=described,
        amounts=amounts,
        files=files,
        classes=classes,
        map=_map_sample(geometry, numbers, in_units, transform, seed),
    )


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


def _commonest_classes(table: Contingency, names: list[str]) -> CommonestClasses:
    by_cluster = scipy.sparse.csc_array(table.shared)
    shares = safe_divide(by_cluster.max(axis=0).toarray().ravel(), table.clusters)
    best = np.ravel(by_cluster.argmax(axis=0))
    found = [str(names[t]) if share else "" for t, share in zip(best, shares, strict=True)]
    return CommonestClasses(names=found, shares=shares)


def _map_sample(
    geometry: Geometry, numbers: Array, in_units: Array | None, transform: Transform, seed: int
) -> MapSample:
    """Some rows of every cluster: in the user's own one or two columns, or principal components."""
    sample, sizes = geometry.sample, geometry.counts.sizes
    is_globe = transform["metric"] == "haversine"
    budget = _FLAT_MAP_ROWS if sample.x.shape[1] <= 2 or is_globe else _MAP_ROWS
    quota = budget / 2 * (sizes / sizes.sum() + 1 / np.count_nonzero(sizes))
    mapped = at_both_ends(sizes[:-1], numbers, _MAPPED_CLUSTERS, _MAPPED_CLUSTERS)
    is_mapped = np.isin(sample.labels, [*mapped, len(numbers)])
    shown = is_mapped & (sample.ranks() < quota.clip(_FEWEST_ON_MAP)[sample.labels])
    x, labels = sample.x[shown], sample.labels[shown]
    plain = in_units is not None and _only_rescaled(in_units[shown], x)
    if is_globe:
        x, plain = _east_and_north(to_places(x + transform["offset"])), True
    elif in_units is not None and plain:
        x = in_units[shown]
    elif x.shape[1] > 2:
        x = x - x.mean(axis=0)
        x = x @ randomized_svd(x, _MAP_DIMENSIONS, n_iter=1, random_state=seed)[2].T
    return MapSample(points=x, labels=np.where(labels < len(sizes) - 1, labels, -1), plain=plain)


def _east_and_north(places: Array) -> Array:
    """Longitudes and latitudes, with the map's edge in the widest stretch that has no place."""
    latitude, longitude = places.T
    ordered = np.sort(longitude)
    west = np.roll(ordered, -1)[np.diff(ordered, append=ordered[0] + 360).argmax()]
    return np.column_stack([np.where(longitude < west, longitude + 360, longitude), latitude])


def _only_rescaled(original: Array, prepared: Array) -> bool:
    """Whether a plot of the original columns shows the rows as the method saw them."""
    if original.shape != prepared.shape or original.shape[1] > 2:
        return False
    a, b = (safe_divide(x - x.min(axis=0), np.ptp(x, axis=0)) for x in (original, prepared))
    return np.allclose(a, b, atol=0.01)
