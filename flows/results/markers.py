"""Show a cytometer's markers as the field reads them: as medians, on the transformed scale."""

from typing import NamedTuple

import numpy as np

from swarmcluster.flows.columns.names import are_markers
from swarmcluster.flows.record.declared import Profiles, StoredTransform
from swarmcluster.flows.results.profiles import feature_spans
from swarmcluster.storage.readers.channels import Channel, reasons_left_out
from swarmcluster.storage.store.arrays import Array
from swarmcluster.storage.table.layout import Layout


class MarkerScale(NamedTuple):
    """The markers of a run, and the cofactor of their arcsinh; 0 if they are shown as they are."""

    names: list[str]
    cofactor: float

    def transform(self, x: Array) -> Array:
        """Put linear values on the scale."""
        return np.arcsinh(x / self.cofactor) if self.cofactor else x

    @property
    def units(self) -> str:
        """Words for the scale, to follow "in"."""
        return f"arcsinh(x / {self.cofactor:g})" if self.cofactor else "the input's own units"

    def of_profiles(self, profiles: Profiles) -> Profiles:
        """The profiles on the scale, with medians in place of means.

        The arcsinh of a median is the median of the arcsinh. Deviations only rank differences, so
        that of a log-normal curve will do.
        """
        assert profiles["medians"] is not None
        means, sds = profiles["means"].copy(), profiles["sds"].copy()
        medians = np.where(np.isnan(profiles["medians"]), means, profiles["medians"])
        at = [j for _, kind, span in feature_spans(profiles) if kind == "number" for j in span]
        if self.cofactor:
            sds[:, at] = np.sqrt(
                np.log1p((sds[:, at] / np.hypot(means[:, at], self.cofactor)) ** 2)
            )
        means[:, at] = self.transform(medians[:, at])
        return profiles | {"means": means, "sds": sds, "medians": None}


def has_markers(layout: Layout) -> bool:
    """Whether a table is from a cytometer, or its numbers are named like markers."""
    return layout.is_cytometry or are_markers(_numbers(layout))


def marker_scale(layout: Layout, transform: StoredTransform | None) -> MarkerScale | None:
    """The scale of a table that `has_markers`; None if neither FCS nor `--transform` gives one.

    Without the `transform`, as when a prediction's model is gone, the cofactor is the files' own.
    """
    from swarmcluster.flows.preparation.steps.compress import Compress
    from swarmcluster.flows.preparation.stored import load_transform

    cofactor = layout.cofactor
    step = load_transform(transform).step(Compress) if transform else None
    if step is not None and step.function == "arcsinh":
        cofactor = step.cofactor
    if cofactor is None:
        return None
    names = _numbers(layout)
    if layout.is_cytometry:  # markers that --columns leaves out, such as those of a cell's state
        others = [name for name in layout.described_numbers if name not in layout.joined]
        names += [name for name in others if reasons_left_out([Channel(name, "", 0)]) == [None]]
    return MarkerScale(names, cofactor)


def _numbers(layout: Layout) -> list[str]:
    """The names of the clustered columns that are plain numbers."""
    return [n for n, form, _ in layout.features if form == "number" and n not in layout.kinds]
