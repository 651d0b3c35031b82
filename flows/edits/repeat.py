"""Repeat the previous run's edits in a refit, as far as their clusters continue."""

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.workspace import Piece
from swarmcluster.flows.edits.editor import Editor
from swarmcluster.flows.edits.split import EarlierSplit
from swarmcluster.flows.methods import estimator_class
from swarmcluster.flows.previous.carry_over import as_today
from swarmcluster.flows.record.declared import Merge, Split, numbers_of
from swarmcluster.flows.record.parts import Parts
from swarmcluster.storage.wording import listed


def repeat_edits(editor: Editor, before: Parts) -> None:
    """Make the previous run's merges and splits again, with a notice for all that is lost."""
    edits, found = before.edit_list, editor.parts.previous_labels
    if found is not None:
        existed = set(before.unedited["numbers"].tolist())
        existed.update(n for edit in edits if "numbers" in edit for n in numbers_of(edit)["to"])
        for edit, labels in zip(edits, found["parts"], strict=True):
            if "merged" in edit:
                _repeat_merge(editor, edit["merged"], existed)
            else:
                _repeat_split(editor, edit, labels, before)
    elif edits:
        editor.notices.append("The merges and splits were not repeated, for lack of the columns.")

    numbers = editor.numbers
    if lost := [f"{name!r} ({n})" for n, name in editor.names.items() if n not in numbers]:
        editor.notices.append(f"No cluster continues {listed(lost)}, so the name is gone.")
    editor.names = {n: name for n, name in editor.names.items() if n in numbers}


def _repeat_merge(editor: Editor, clusters: list[int], existed: set[int]) -> None:
    """Merge those of the clusters that continue. `existed` are all that the previous run had."""
    left = [cluster for cluster in clusters if cluster in editor.numbers]
    if left:  # the merged cluster keeps its number, and so its name, even if the lowest has gone
        editor.apply(Merge(merged=sorted({clusters[0], *left})))
    if gone := sorted(existed & set(clusters) - set(left)):
        editor.notices.append(
            f"The merge of clusters {listed(clusters)} could not be repeated in full, since "
            f"no cluster continues {listed(gone)}."
        )


def _repeat_split(editor: Editor, split: Split, labels: list[Piece] | None, before: Parts) -> None:
    """Fit a split again. `labels` are the parts that its earlier model gives today's rows."""
    parts, cluster = editor.parts, split["cluster"]
    estimator = estimator_class(split["method"])(**split["model"]["parameters"])
    estimator.set_params(n_clusters=len(split["numbers"]), metric=parts.transform["metric"])
    settled = parts.choice["settled"]
    is_kept = settled is not None and (
        cluster in settled["numbers"] or cluster not in before.unedited["numbers"]
    )
    try:
        members, earlier = editor.members(cluster), None
        if labels:
            of_members = members.selection.select(as_today(before, parts, labels))
            earlier = EarlierSplit(of_members, split["numbers"], is_kept)
        editor.split(cluster, members, split["method"], estimator, earlier)
    except DataError as error:
        editor.notices.append(f"The split of cluster {cluster} could not be repeated. {error}")
