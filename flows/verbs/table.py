"""The table of verbs. A verb is a module with `plan` and `stages`, and one entry here."""

from importlib import import_module
from typing import Any, NamedTuple


class Flag(NamedTuple):
    """An option of a verb's command. Its text reaches `plan` as the keyword of the same name."""

    name: str  # one letter makes a short flag, such as -k
    metavar: str
    help: str
    repeats: bool = False  # it is then a list
    is_required: bool = False


class Verb(NamedTuple):
    """Where a verb is. One with `help` works on a stored run, and gets a command of its name."""

    module: str  # named, not imported, so that the command line starts at once
    help: str = ""
    flags: tuple[Flag, ...] = ()


VERBS = {
    "fit": Verb("swarmcluster.flows.verbs.fit"),
    "refit": Verb("swarmcluster.flows.verbs.refit"),
    "predict": Verb("swarmcluster.flows.verbs.predict"),
    "read": Verb("swarmcluster.flows.verbs.read"),
    "recut": Verb(
        "swarmcluster.flows.verbs.recut",
        "Divide a stored run's rows into another number of clusters.",
        (Flag("k", "N", "The number of clusters.", is_required=True),),
    ),
    "edit": Verb(
        "swarmcluster.flows.verbs.edit",
        "Merge, then split, then name a run's clusters, as a new run.",
        (
            Flag("merge", "A,B", "Join these under the lowest number.", repeats=True),
            Flag("split", "N[=K]", "Divide a cluster, into K parts.", repeats=True),
            Flag("name", "N=TEXT", "Name a cluster.", repeats=True),
        ),
    ),
}


def verb_module(verb: str) -> Any:
    """Import the module of one of the `VERBS`."""
    return import_module(VERBS[verb].module)
