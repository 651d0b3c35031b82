"""The table of steps, in their order. A step is a subclass of `Step`, and one line here."""

from swarmcluster.flows.preparation.step import Step
from swarmcluster.flows.preparation.steps import balance, compress, reduce, scale, sphere, strays

# Stored runs hold these keys.
STEPS: dict[str, type[Step]] = {
    "compress": compress.Compress,
    "skew": compress.EvenOutSkew,
    "strays": strays.PullInStrays,
    "scale": scale.Scale,
    "balance": balance.Balance,
    "sphere": sphere.PlacesOnSphere,
    "components": reduce.PrincipalComponents,
    "sparse components": reduce.SparseComponents,
}
