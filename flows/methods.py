"""The table of methods. A method is an estimator and one line here."""

import difflib
from collections.abc import Collection
from importlib import import_module
from typing import TYPE_CHECKING

from swarmcluster.storage.errors import InputError

if TYPE_CHECKING:
    from swarmcluster.clustering.core.estimator import Clusterer
    from swarmcluster.flows.job import Job

# Named, not imported, so that the command line starts at once.
METHODS = {
    "ant": "swarmcluster.clustering.ant:AntClustering",
    "bee": "swarmcluster.clustering.bee:BeeKMeans",
    "fuzzy": "swarmcluster.clustering.fuzzy:FuzzyCMeans",
    "som": "swarmcluster.clustering.som:ChainSOM",
    "overlap": "swarmcluster.clustering.overlap:OverlapClustering",
}


def make_estimator(job: "Job") -> "Clusterer":
    """The job's estimator, not yet fitted."""
    module, name = METHODS[job.method].split(":")
    estimator: Clusterer = getattr(import_module(module), name)()
    known = estimator.get_params()
    for unknown in sorted(job.set.keys() - known):
        raise InputError(
            f"The {job.method} method has no parameter {unknown!r}. {suggestion(unknown, known)}"
        )
    estimator.set_params(**job.set, n_clusters=job.k, random_state=job.seed)
    estimator.metric = job.metric or estimator.metric
    return estimator


def supplies(estimator: "Clusterer", hook: str) -> bool:
    """Whether a method has its own form of one of `Clusterer`'s optional hooks."""
    return sum(hook in vars(base) for base in type(estimator).__mro__) > 1


def suggestion(name: str, known: Collection[str]) -> str:
    """What to say after "there is no `name`"."""
    close = difflib.get_close_matches(name, known, n=1)
    return f"Did you mean {close[0]}?" if close else f"There are: {', '.join(sorted(known))}."
