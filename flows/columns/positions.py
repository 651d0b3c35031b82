"""Places on a circle in a column's own terms. Results need this, so it imports no encoder."""

import numpy as np

from swarmcluster.flows.record.declared import Notation
from swarmcluster.storage.store.arrays import Array


def position(resultants: Array, notation: Notation) -> Array:
    """The places on a circle that complex numbers point to. January's reaches down to 0.5."""
    lowest = notation["first"] - 0.5 if "first" in notation else 0
    period = notation["period"]
    places = np.round(np.angle(resultants) * period / (2 * np.pi), 9)
    return np.asarray((places - lowest) % period + lowest)
