"""The label stage's edits: those of the model, those asked for, or those of the previous run."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from swarmcluster.clustering.centres.means import cluster_means
from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.estimator import Clusterer
from swarmcluster.clustering.core.passes import sample_rows
from swarmcluster.clustering.core.rows import Columns, Readable, Rows
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.clustering.metrics.counts import count_rows
from swarmcluster.clustering.metrics.matching import match, overlaps
from swarmcluster.flows import auto
from swarmcluster.flows.edits.request import Request, check_known, merged_names
from swarmcluster.flows.edits.steps import Editing, Members
from swarmcluster.flows.job import Job
from swarmcluster.flows.methods import AUTO, FOR_CUTS, estimator_class
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.preparation.rows import prepared_rows
from swarmcluster.flows.preparation.transform import is_from_words
from swarmcluster.flows.previous.carry_over import as_today
from swarmcluster.flows.previous.settled import shapes_of
from swarmcluster.flows.record.declared import Edits, Merge, Split
from swarmcluster.flows.record.parts import Parts, stored_model
from swarmcluster.flows.runtime.workload import Workload
from swarmcluster.storage.wording import listed

_SPLIT_BYTES = 12  # a row's position if it is outside the cluster, and its part


class Clusters(NamedTuple):
    """The outputs for the prepared rows, and how their labels appear in the run."""

    outputs: Columns
    numbers: Array
    next_number: int
    names: dict[int, str]
    notices: list[str]


def edit_clusters(plan: Plan, parts: Parts, given: Clusters) -> Clusters:
    """The model's clusters after all edits. Stores the `edits`."""
    source = plan.previous or plan.model
    before = Parts(source) if source else None
    if before is None or plan.kind == "recut":
        parts.edits = None
        lost = ["A recut leaves out the run's names, merges and splits."]
        return given._replace(notices=lost * bool(before and (before.edits or before.names)))
    edits = (parts if plan.kind == "predict" else before).edits
    steps = edits["steps"] if edits else []
    editor = _Editor(parts, given._replace(names=before.names), len(steps))
    if plan.previous is None:
        for step in steps:
            editor.apply(step)
    else:
        editor.repeat(before, steps)
    if plan.request is not None:
        editor.carry_out(plan.request)
    if not editor.steps:
        parts.edits = None
        return given._replace(names=editor.names, notices=editor.notices)
    unedited = before.unedited
    if plan.previous is not None:
        labelled = editor.rows.attach(labels=given.outputs["labels"])
        unedited = shapes_of(labelled, given.numbers, parts.generation.workspace("label"))
    if plan.kind != "predict":
        parts.edits = Edits(steps=editor.steps, unedited=unedited)
    outputs, numbers = editor.editing.finish()
    return Clusters(outputs, numbers, editor.next_number, editor.names, editor.notices)


def editing_cost(work: Workload) -> Cost:
    """Each step writes the outputs again, and a split also its cluster's rows and a model."""
    plan, costs = work.plan, [Cost(0, 0, 0)]
    request, source = plan.request or Request(), plan.previous or plan.model
    before = Parts(source) if source else None
    steps = before.edits["steps"] if before and before.edits else []
    splits = [step["cluster"] for step in steps if "cluster" in step] + [
        n for n, _ in request.splits
    ]
    if before and splits:
        sizes = before.shapes["sizes"]
        # Parts that were split off count too, so no cluster of today is sure to be the largest.
        share = 1.0 if steps or request.merges else sizes.max() / sizes.sum()
        n_rows, job = max(round(share * work.n_rows), 2), Job.of(inputs="-", output="-")
        costs = [estimator.cost(n_rows, work.width) for estimator in job.estimators()]
        costs.append(Cost(0, 0, disk=2 * 4 * n_rows * work.width))
    n_steps = len(steps) + len(request.merges) + len(request.splits)
    disk = len(splits) * sum(cost.disk for cost in costs)
    if n_steps:
        disk += (n_steps + 2) * work.n_rows * (work.output_bytes + _SPLIT_BYTES)
    return Cost(max(cost.task for cost in costs), max(cost.driver for cost in costs), disk)


class _Editor:
    """Takes steps one after another, and keeps their record."""

    def __init__(self, parts: Parts, given: Clusters, n_earlier: int) -> None:
        self._scope = (
            f"edits{n_earlier}"  # so that its pieces are named apart from the earlier steps'
        )
        self.parts, self.given, self.rows = parts, given, prepared_rows(parts).rows
        self.names, self.next_number = given.names, given.next_number
        self.steps: list[Merge | Split] = []
        self.notices: list[str] = []

    @cached_property
    def editing(self) -> Editing:
        workspace = self.parts.generation.workspace(self._scope)
        return Editing(self.rows, self.given.outputs, self.given.numbers, workspace)

    @property
    def numbers(self) -> set[int]:
        return self.editing.numbers if self.steps else set(self.given.numbers.tolist())

    def apply(self, step: Merge | Split) -> None:
        self.editing.apply(step)
        self.steps.append(step)

    def carry_out(self, request: Request) -> None:
        for clusters in request.merges:
            self.apply(Merge(merged=clusters))
            self.names = merged_names(self.names, clusters)
        for cluster, k in request.splits:
            check_known([cluster], self.numbers)
            try:
                members = self._members(cluster)
                self._split(cluster, members, *self._divider(members.rows, k))
            except DataError as error:
                raise DataError(f"Cluster {cluster} cannot be split. {error}") from None
        self.names = request.renamed(self.names, self.numbers)

    def repeat(self, before: Parts, steps: list[Merge | Split]) -> None:
        """The previous run's steps, as far as their clusters continue, and its names."""
        found = self.parts.previous_labels
        existed = {
            *before.unedited["numbers"].tolist(),
            *(n for step in steps if "numbers" in step for n in step["numbers"].tolist()),
        }
        if steps and found is None:
            self.notices.append("The merges and splits were not repeated, for lack of the columns.")
        for step, labels in zip(steps, found["parts"], strict=True) if found else []:
            if "merged" in step:
                self._repeat_merge(step["merged"], existed)
            else:
                self._repeat_split(
                    step, as_today(before, self.parts, labels) if labels else None, before
                )
        if lost := [f"{name!r} ({n})" for n, name in self.names.items() if n not in self.numbers]:
            self.notices.append(f"No cluster continues {listed(lost)}, so the name is gone.")
        self.names = {n: name for n, name in self.names.items() if n in self.numbers}

    def _repeat_merge(self, clusters: list[int], existed: set[int]) -> None:
        # The merged cluster keeps its number, and so its name, even if the lowest part has gone.
        left = [cluster for cluster in clusters if cluster in self.numbers]
        if left:
            self.apply(Merge(merged=sorted({clusters[0], *left})))
        if gone := sorted(existed & set(clusters) - set(left)):
            self.notices.append(
                f"The merge of clusters {listed(clusters)} could not be repeated in full, since "
                f"no cluster continues {listed(gone)}."
            )

    def _repeat_split(self, step: Split, earlier: list[Readable] | None, before: Parts) -> None:
        cluster, settled = step["cluster"], self.parts.choice["settled"]
        estimator = estimator_class(step["method"])(**step["model"]["parameters"])
        estimator.set_params(n_clusters=len(step["numbers"]), metric=self.parts.transform["metric"])
        is_kept = settled is not None and (
            cluster in settled["numbers"] or cluster not in before.unedited["numbers"]
        )
        try:
            members = self._members(cluster)
            earlier = earlier and members.selection.select(earlier)
            self._split(
                cluster,
                members,
                step["method"],
                estimator,
                _Earlier(earlier, step["numbers"], is_kept) if earlier else None,
            )
        except DataError as error:
            self.notices.append(f"The split of cluster {cluster} could not be repeated. {error}")

    def _members(self, cluster: int) -> Members:
        if (members := self.editing.members(cluster)) is None:
            raise DataError("It has no rows.")
        return members

    def _divider(self, rows: Rows, k: int | None) -> tuple[str, Clusterer]:
        """The method for a cluster's natural groups, or else for cutting it in k, or in two."""
        transform, method = self.parts.transform, FOR_CUTS
        changed: dict[str, Any] = {"method": AUTO, "set": {}, "k": k, "metric": transform["metric"]}
        job, kind = self.parts.job.model_copy(update=changed), auto.kind_of_rows(transform)
        x, w = sample_rows(rows, auto.deciding_rows(rows.width, kind), job.seed)
        if w.any() and not is_from_words(transform):
            choice = auto.for_rows(job, x[w > 0], w[w > 0], kind, is_all=len(w) == len(rows)).choice
            if choice["finding"] == "groups":
                return choice["method"], job.new_estimator(choice["method"])
        return method, job.new_estimator(method).set_params(n_clusters=k or 2, keep_rare=False)

    def _split(
        self,
        cluster: int,
        members: Members,
        method: str,
        estimator: Clusterer,
        earlier: "_Earlier | None" = None,
    ) -> None:
        """Fit the estimator to one cluster's rows, and number its parts."""
        rows, workspace = members.rows, self.editing.new_workspace()
        offset = self.parts.transform["offset"]
        if earlier and estimator.can_warm_start:
            means, mass = cluster_means(rows.attach(labels=earlier.labels), len(earlier.numbers))
            if mass.any():
                estimator.start_from(means[mass > 0] + offset)
        estimator.fit_rows(rows, workspace, offset)
        if earlier and earlier.is_kept:
            estimator.keep_clusters(
                rows, earlier.labels, np.ones(len(earlier.numbers), bool), workspace
            )
        if (k := estimator.n_clusters_) < 2:
            raise DataError("Its rows are all alike.")
        labels = estimator.label_fitted_rows(rows, workspace)["labels"]
        numbers = self._numbers_of_parts(cluster, rows.sizes, labels, k, earlier)
        self.next_number = max(self.next_number, int(numbers.max()) + 1)
        self.apply(
            Split(cluster=cluster, method=method, model=stored_model(estimator), numbers=numbers)
        )

    def _numbers_of_parts(
        self,
        cluster: int,
        sizes: Sequence[int],
        labels: list[Piece],
        k: int,
        earlier: "_Earlier | None",
    ) -> Array:
        if earlier:
            both = Rows.without_features(sizes, old=earlier.labels, new=labels)
            return match(
                [overlaps(both, (len(earlier.numbers), k))], earlier.numbers, self.next_number, k
            )
        counts = count_rows(Rows.without_features(sizes, labels=labels), k).sizes[:k]
        ranks = np.argsort(np.argsort(-counts, kind="stable"))
        return np.where(ranks, self.next_number + ranks - 1, cluster).astype(np.int32)


class _Earlier(NamedTuple):
    """How the previous run split a cluster."""

    labels: list[Readable]  # of its rows today, or −1
    numbers: Array
    is_kept: bool  # whether the cluster is settled, so that its parts should stay as they were
