"""Make one edit after another to a run that is under way, and keep their record."""

from functools import cached_property
from typing import Self

from swarmcluster.clustering.core.descriptions import Cost
from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.estimator import Clusterer
from swarmcluster.clustering.kernels.jit import Array
from swarmcluster.flows.edits.editing import Editing, Members
from swarmcluster.flows.edits.levels import after_edit, with_distinct_numbers
from swarmcluster.flows.edits.request import Request, check_known, merged_names
from swarmcluster.flows.edits.split import (
    EarlierSplit,
    estimator_for_split,
    fit_split,
    numbers_as_earlier,
    numbers_by_size,
)
from swarmcluster.flows.job import Job
from swarmcluster.flows.preparation.rows import prepared_rows
from swarmcluster.flows.record.declared import Merge, Numbered, Split
from swarmcluster.flows.record.levels import levels_of_model, next_numbers
from swarmcluster.flows.record.outputs import FINE, LEVELS
from swarmcluster.flows.record.parts import Parts, stored_model
from swarmcluster.flows.runtime.workload import NOTHING, Workload, in_turn

_SPLIT_BYTES = 12  # a row's position if it is outside the cluster, and its part


class Editor:
    """Edits the `labelled` rows of `parts`, whose labels have the cluster numbers `numbers`.

    It starts with the names of the run `before`, and with no edit made.
    """

    def __init__(self, parts: Parts, before: Parts, numbers: Array, next_number: int) -> None:
        self.parts = parts
        self.names = before.names
        self.next_number = next_number
        self.levels = levels_of_model(parts.labelled["level_parents"], numbers)
        self._next_level_numbers = before.numbering["next_level_numbers"]
        self.edits: list[Merge | Split] = []
        self.notices = list(parts.labelled["notices"])
        self._unedited_numbers = numbers
        # Its pieces must be named apart from those that the earlier edits' models refer to.
        self._scope = f"edits{len(before.edit_list)}"

    @classmethod
    def after(cls, parts: Parts, source: Parts, edits: list[Merge | Split]) -> Self:
        """An editor of rows that the model of `source` has labelled, with its `edits` applied."""
        editor = cls(parts, source, source.unedited["numbers"], source.numbering["next_number"])
        for edit in edits:
            editor.apply(edit)
        editor.levels = source.numbering["levels"]  # with the numbers that they have there
        return editor

    @property
    def numbers(self) -> set[int]:
        """The numbers of the clusters that there are by now."""
        return self._editing.numbers if self.edits else set(self._unedited_numbers.tolist())

    def apply(self, edit: Merge | Split) -> None:
        """Make an edit that is settled already, and record it."""
        self._editing.apply(edit)
        self.edits.append(edit)
        if self.levels is not None:
            self.levels = after_edit(self.levels, edit)

    def carry_out(self, request: Request) -> None:
        """Make the merges, splits and names that a user asks for."""
        for clusters in request.merges:
            self.apply(Merge(merged=clusters))
            self.names = merged_names(self.names, clusters)
        for cluster, k in request.splits:
            check_known([cluster], self.numbers)
            try:
                members = self.members(cluster)
                self.split(cluster, members, *estimator_for_split(self.parts, members.rows, k))
            except DataError as error:
                raise DataError(f"Cluster {cluster} cannot be split. {error}") from None
        self.names = request.renamed(self.names, self.numbers)

    def members(self, cluster: int) -> Members:
        """Gather a cluster's rows. Raises DataError if it has none."""
        if (members := self._editing.members(cluster)) is None:
            raise DataError("It has no rows.")
        return members

    def split(
        self,
        cluster: int,
        members: Members,
        method: str,
        estimator: Clusterer,
        earlier: EarlierSplit | None = None,
    ) -> None:
        """Fit an estimator to a cluster's members, and divide the cluster by it."""
        workspace, offset = self._editing.new_workspace(), self.parts.transform["offset"]
        labelled = fit_split(estimator, members.rows, offset, workspace, earlier)
        k = estimator.n_clusters_
        if earlier is None:
            numbers = numbers_by_size(labelled, k, cluster, self.next_number)
        else:
            numbers = numbers_as_earlier(labelled, k, earlier, self.next_number)
        self.next_number = max(self.next_number, int(numbers.max()) + 1)
        model = stored_model(estimator)
        self.apply(Split(cluster=cluster, method=method, model=model, numbers=numbers))

    def finish(self) -> Numbered:
        """The outputs after all edits, with their clusters' numbers and names."""
        outputs, numbers = self.parts.labelled["outputs"], self._unedited_numbers
        if self.edits:
            outputs, numbers = self._editing.finish()
        levels = self.levels
        if levels is None:  # a run of an earlier format has none, even if its model could give them
            outputs = {name: blocks for name, blocks in outputs.items() if name not in LEVELS}
        elif self.edits:
            unused = next_numbers(levels, self._next_level_numbers)[FINE]
            levels = with_distinct_numbers(levels, self._editing.rows, outputs, numbers, unused)
        return Numbered(
            outputs=outputs,
            numbers=numbers,
            next_number=self.next_number,
            levels=levels,
            next_level_numbers=next_numbers(levels, self._next_level_numbers),
            names={str(number): name for number, name in self.names.items()},
            notices=self.notices,
        )

    @cached_property
    def _editing(self) -> Editing:
        """The outputs as the edits change them. Making it takes a pass, so it waits for an edit."""
        rows, outputs = prepared_rows(self.parts).rows, self.parts.labelled["outputs"]
        workspace = self.parts.generation.workspace(self._scope)
        return Editing(rows, outputs, self._unedited_numbers, workspace)


def editing_cost(work: Workload, before: Parts, request: Request | None = None) -> Cost:
    """Estimate the bytes for making a run's edits again, and those of a request.

    Each edit writes the outputs again, and a split also copies its cluster's rows and fits them.
    """
    request, edits = request or Request(), before.edit_list
    n_edits = len(edits) + len(request.merges) + len(request.splits)
    if not n_edits:
        return NOTHING
    rewriting = Cost(0, 0, (n_edits + 2) * work.n_rows * (work.output_bytes + _SPLIT_BYTES))
    if not (n_splits := sum("cluster" in edit for edit in edits) + len(request.splits)):
        return rewriting
    sizes = before.shapes["sizes"]
    # Parts that were split off count too, so no cluster of today is sure to be the largest.
    share = 1.0 if edits or request.merges else sizes.max() / sizes.sum()
    n_rows = max(round(share * work.n_rows), 2)
    fits = [one.cost(n_rows, work.width) for one in Job.of(inputs="-", output="-").estimators()]
    split = in_turn(*fits, Cost(0, 0, disk=2 * 4 * n_rows * work.width))
    return Cost(work.beyond_block(split.task), split.driver, n_splits * split.disk + rewriting.disk)
