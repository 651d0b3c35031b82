"""The score stage: a run's metrics, and the summaries of the rows that its report shows."""

from typing import Any, cast

import numpy as np
import scipy.sparse

from swarmcluster.clustering.centres.means import safe_divide
from swarmcluster.clustering.core.descriptions import BroaderCluster, Cost
from swarmcluster.clustering.core.prepared import Prepared
from swarmcluster.clustering.core.rows import Columns
from swarmcluster.clustering.core.workspace import Piece, Workspace
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.agreement import Contingency
from swarmcluster.clustering.metrics.cluster_stats import sampled_of_each
from swarmcluster.clustering.metrics.counts import compare_with_truth
from swarmcluster.clustering.metrics.geometry import measure
from swarmcluster.clustering.metrics.many_clusters import MANY_CLUSTERS, MOST_MEASURED
from swarmcluster.clustering.metrics.profiles import gap_shares, profile, typical_rows
from swarmcluster.flows.columns.encoder import Training
from swarmcluster.flows.describe.breakdown import MOST_CELLS, break_down
from swarmcluster.flows.describe.encoded import with_encoded
from swarmcluster.flows.describe.map_sample import map_sample
from swarmcluster.flows.describe.topics import describe_topics
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.rows import encoded_rows, original_rows, prepared_rows
from swarmcluster.flows.preparation.stored import load_transform
from swarmcluster.flows.preparation.transform import Transform
from swarmcluster.flows.record.declared import (
    CommonestClasses,
    Metrics,
    Profiles,
    Scores,
)
from swarmcluster.flows.record.levels import family_members
from swarmcluster.flows.record.outputs import cluster_outputs
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.runtime.workload import MB, SAMPLE_BYTES, Workload
from swarmcluster.flows.stages.stage import Stage
from swarmcluster.storage.table.stored import Table

_TYPICAL_ROWS = 3
_WIDEST_SPARSE_PROFILE = 1024  # a profile is dense: clusters × columns
_SAMPLED_BYTES = 40  # of a sampled row, beside its features
_SUM_BYTES = 32  # for each cluster and described value
_STORED_BYTES = 32  # for each cluster and column: a centre, a mean, a deviation and a median
_LIKELY_DESCRIBED = 1000  # values of described columns, and files


def _run(plan: Plan, parts: Parts) -> None:
    """Store `scores` and `topics`."""
    own_scores, broader = _ask_the_model(Parts(parts.generation))
    numbers = parts.numbering["numbers"]
    transform, outputs = load_transform(parts.transform), parts.numbered["outputs"]
    prepared, workspace = prepared_rows(parts), parts.generation.workspace("score")
    given = parts.table, transform, prepared, outputs, numbers
    scores = score(*given, plan.job.seed, workspace, parts.coordinates)
    scores["metrics"]["method"] = own_scores
    training = Training(parts.table, plan.job, workspace)
    given_rows = prepared.selection, outputs["labels"], len(numbers)
    scores["described"] = with_encoded(scores["described"], training, transform, *given_rows)
    if scores["profiles"] is not None and any(parts.prepared["filled"]):
        encoded = encoded_rows(parts.table, transform, prepared.selection)
        scores["filled"] = gap_shares(encoded.attach(labels=outputs["labels"]), len(numbers))
    parts.scores = scores
    families = family_members(parts.numbering["levels"], numbers)
    parts.topics = describe_topics(*given, broader, families)


def _ask_the_model(parts: Parts) -> tuple[dict[str, Any], list[BroaderCluster]]:
    """Get the method's own figures and broader clusters, and then let go of the model."""
    own_scores = parts.estimator.scores() if parts.record["fitted_rows"] else {}
    return own_scores, [] if parts.edits else parts.estimator.broader_clusters()


def _cost(work: Workload) -> Cost:
    """Estimate the bytes for scoring: a sample of each cluster, and sums by cluster and column."""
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
        scoring + moments.task,
        max(work.method.driver, driver),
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
    coordinates: list[Piece] | None = None,
) -> Scores:
    """Measure the clusters, in a pass each over the prepared, original and described columns.

    `outputs` are the model's for the prepared rows, and `numbers` the run's for its labels.
    `coordinates` are those rows' on the map, if the run has one.
    """
    k, selection = len(numbers), prepared.selection
    labels = cluster_outputs(outputs)
    rows = prepared.rows.attach(**labels)
    geometry = measure(
        rows, k, metric=transform.metric, seed=seed, numbers=numbers, workspace=workspace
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
            columns=transform.encoding.names(),
            features=[one for encoder in transform.encoding.encoders for one in encoder.profiled()],
            means=found.moments.means,
            sds=found.moments.deviations,
            medians=found.medians,
            notations=transform.encoding.notations(),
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
        filled=None,
        described=described,
        amounts=amounts,
        files=files,
        classes=classes,
        map=map_sample(geometry, numbers, in_units, transform, coordinates, seed),
    )


def _counts(n_rows: int, sizes: Array, numbers: Array) -> dict[str, Any]:
    """The counts of rows for `Metrics`. The last of the `sizes` is that of noise."""
    return {
        "n_rows": n_rows,
        "n_clusters": int(np.count_nonzero(sizes[:-1])),
        "noise": int(sizes[-1]),
        "set_aside": n_rows - int(sizes.sum()),
        "sizes": {str(numbers[c]): int(sizes[c]) for c in np.argsort(numbers) if sizes[c]},
    }


def _commonest_classes(table: Contingency, names: list[str]) -> CommonestClasses:
    """Find the class that each cluster has most of, and its share of the cluster."""
    by_cluster = scipy.sparse.csc_array(table.shared)
    shares = safe_divide(by_cluster.max(axis=0).toarray().ravel(), table.clusters)
    best = np.ravel(by_cluster.argmax(axis=0))
    found = [str(names[t]) if share else "" for t, share in zip(best, shares, strict=True)]
    return CommonestClasses(names=found, shares=shares)


SCORE = Stage("score", _run, _cost, grows_with_k=True)
