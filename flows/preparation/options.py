"""Check the options of the preparation against the input, before any of it is stored."""

from swarmcluster.clustering.core.errors import DataError
from swarmcluster.flows.embedder.model import Embedder
from swarmcluster.flows.job import Job
from swarmcluster.storage.table.layout import Layout


def check_options(layout: Layout, options: Job, embedder: Embedder | None) -> None:
    """Raise DataError for options that do not go with this kind of input."""
    if embedder is not None:
        _check_with_embedder(layout, options, embedder)
    if options.stop_words and layout.text is None:
        raise DataError("--stop-words needs documents. Name their column with --text.")
    if layout.by_words and options.transform in ("log1p", "arcsinh"):
        raise DataError("--transform is for numbers. Words are weighed by TF-IDF.")
    if (layout.by_words or layout.sparse) and options.scale in ("standard", "robust"):
        raise DataError(
            f"--scale {options.scale} would make sparse rows dense, and raise their rarest "
            "columns the most. Leave it out."
        )
    if options.metric == "haversine" and (layout.by_words or layout.sparse or options.components):
        raise DataError("--metric haversine is for a latitude and a longitude, as they are.")
    is_width_known = layout.width and all(
        width and name not in layout.kinds for name, _, width in layout.features
    )
    if is_width_known and (options.components or 0) > layout.width:
        raise DataError(
            f"--components is {options.components}, but there are only {layout.width} columns."
        )


def _check_with_embedder(layout: Layout, options: Job, embedder: Embedder) -> None:
    """Raise DataError for options that do not go with `--embed`."""
    if layout.text is None:
        raise DataError("--embed needs documents. Name their column with --text.")
    if options.transform in ("log1p", "arcsinh") or options.scale in ("standard", "robust"):
        raise DataError(
            "--embed uses the model's vectors as they are. Leave out --transform and --scale."
        )
    if (options.components or 0) > embedder["width"]:
        raise DataError(
            f"--components is {options.components}, but the model's vectors have only "
            f"{embedder['width']} values."
        )
