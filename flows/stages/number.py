"""The number stage: give the model's labels their cluster numbers and names, as `numbered`."""

import numpy as np

from swarmcluster.clustering.core.progress import report
from swarmcluster.flows.edits.editor import Editor, editing_cost
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.record.declared import Numbered
from swarmcluster.flows.record.levels import levels_of_model, next_numbers
from swarmcluster.flows.record.outputs import LEVELS
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.stages.stage import Stage


def from_zero(parts: Parts, notices: list[str]) -> None:
    """Store each label as its own number, with no names and no `edits`, and add the notices."""
    labelled = parts.labelled
    numbers = np.arange(labelled["n_clusters"])
    levels = levels_of_model(labelled["level_parents"], numbers)
    parts.edits = None
    parts.absent = None
    parts.numbered = Numbered(
        outputs=labelled["outputs"],
        numbers=numbers,
        next_number=int(labelled["n_clusters"]),
        levels=levels,
        next_level_numbers=next_numbers(levels, dict.fromkeys(LEVELS, 0)),
        names={},
        notices=labelled["notices"] + notices,
    )
    report("numbering clusters", 1, 1)


def _copy(plan: Plan, parts: Parts) -> None:
    """Take the numbers and names of the run that the plan starts from, and apply its `edits`."""
    parts.numbered = Editor.after(parts, plan.source, parts.edit_list).finish()


COPY = Stage("number", _copy, lambda work: editing_cost(work, work.plan.source))
ANEW = Stage("number", lambda plan, parts: from_zero(parts, []))
