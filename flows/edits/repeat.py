"""Repeat the previous run's edits in a refit, as far as their clusters continue."""

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.clustering.core.rows import Readable
from swarmcluster.flows.edits.editor import Editor
from swarmcluster.flows.edits.split import EarlierSplit
from swarmcluster.flows.methods import estimator_class
from swarmcluster.flows.previous.absent import Returned
from swarmcluster.flows.previous.carry_over import as_today
from swarmcluster.flows.record.declared import Split, numbers_of
from swarmcluster.flows.record.parts import Parts
from swarmcluster.storage.wording import listed


def repeat_edits(editor: Editor, before: Parts, returned: Returned) -> None:
    """Make the previous run's merges and splits again, with a notice for what must wait.

    An edit of absent clusters stays in the list, where it does nothing until they are back.
    """
    edits, found = before.edit_list, editor.parts.previous_labels
    if found is None:
        if edits:
            editor.notices.append(
                "The merges and splits were not repeated, for lack of the columns."
            )
        return
    existed = set(before.unedited["numbers"].tolist())
    back = {number: number for number in returned.rows_of}  # and what edits have made of them
    for edit, labels in zip(edits, found["parts"], strict=True):
        numbers = numbers_of(edit)
        origin = next((back[n] for n in numbers["from"] if n in back), None)
        gone = sorted(existed.intersection(numbers["from"]) - editor.numbers)
        if not existed.isdisjoint(numbers["from"]):
            existed.update(numbers["to"])
        if origin is not None:
            back |= dict.fromkeys(numbers["to"], origin)
        if "merged" in edit:
            editor.apply(edit)
            if gone:
                editor.notices.append(
                    f"The merge of clusters {listed(edit['merged'])} could not be repeated in "
                    f"full, since no cluster continues {listed(gone)}."
                )
        elif edit["cluster"] not in editor.numbers:
            editor.apply(edit)
            if gone:
                editor.notices.append(
                    f"The split of cluster {gone[0]} could not be repeated, since it is absent."
                )
        elif labels:
            _repeat_split(editor, edit, as_today(before, editor.parts, labels), before)
        else:
            parts = None if origin is None else returned.parts_of(edit, editor.parts, origin)
            _repeat_split(editor, edit, parts, before)


def carry_names(editor: Editor, before: Parts) -> dict[int, str]:
    """Give clusters that are back their names, and return the names of those that are absent."""
    taken = {name.casefold() for name in editor.names.values()}
    waiting = before.absent["names"] if before.absent else {}
    names = {int(n): name for n, name in waiting.items() if name.casefold() not in taken}
    names |= editor.names
    numbers = editor.numbers
    if lost := [f"{name!r} ({n})" for n, name in editor.names.items() if n not in numbers]:
        editor.notices.append(
            f"No cluster continues {listed(lost)}. A cluster that comes back gets its name again."
        )
    editor.names = {n: name for n, name in sorted(names.items()) if n in numbers}
    return {n: name for n, name in names.items() if n not in numbers}


def _repeat_split(
    editor: Editor, split: Split, labels: list[Readable] | None, before: Parts
) -> None:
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
            earlier = EarlierSplit(members.selection.select(labels), split["numbers"], is_kept)
        editor.split(cluster, members, split["method"], estimator, earlier)
    except DataError as error:
        editor.notices.append(f"The split of cluster {cluster} could not be repeated. {error}")
