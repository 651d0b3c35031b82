"""The number stage: give the model's labels their cluster numbers and names, as `numbered`."""

import numpy as np

from swarmcluster.flows.record.declared import Numbered
from swarmcluster.flows.record.parts import Parts
from swarmcluster.flows.stages.stage import Stage


def from_zero(parts: Parts, notices: list[str]) -> None:
    """Store each label as its own number, with no names and no `edits`, and add the notices."""
    labelled = parts.labelled
    parts.edits = None
    parts.numbered = Numbered(
        outputs=labelled["outputs"],
        numbers=np.arange(labelled["n_clusters"]),
        next_number=int(labelled["n_clusters"]),
        names={},
        notices=labelled["notices"] + notices,
    )


ANEW = Stage("number", lambda plan, parts: from_zero(parts, []))
