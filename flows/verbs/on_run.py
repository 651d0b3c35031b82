"""What the verbs share that make a new run from a stored run's own rows."""

from typing import Any

from swarmcluster.flows.job import Job
from swarmcluster.flows.plan import Plan
from swarmcluster.flows.record.parts import Parts
from swarmcluster.storage.errors import InputError


def plan_on_run(verb: str, run: Parts, settings: dict[str, Any], **changes: Any) -> Plan:
    """Plan a verb that keeps a run's table and its model.

    `settings` are the user's, for the output and the resources. `changes` are the verb's own to
    the run's job, such as another k.
    """
    own = run.job.settings()
    if wrong := sorted(settings.keys() & own.keys()):
        raise InputError(f"To {verb} a run, its own settings are used. Leave out {wrong[0]}.")
    pinned = {"model": run.url, "previous": None, "method": run.choice["method"]}
    return Plan(
        verb,
        Job.of(**own | pinned | changes | settings),
        run.record["fingerprint"],
        rules=None,
        model=run.generation,
        fits=False,
        fitted_rows=run.record["fitted_rows"],
        n_clusters=len(run.numbering["numbers"]),
    )
