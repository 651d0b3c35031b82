"""The demo's input: the handwritten digits that come with scikit-learn."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sklearn.datasets import load_digits

from swarmcluster.flows.job import Job
from swarmcluster.storage import temporary
from swarmcluster.storage.files import absolute
from swarmcluster.storage.store import runs

_NAME = "demo-digits.csv"


@contextmanager
def demo_job(output: str | None, *, overwrite: bool) -> Iterator[Job]:
    """A job with default settings on a temporary CSV file. It may replace an earlier demo."""
    earlier = runs.published(absolute(output)) if output else None
    if earlier is not None:
        inputs = earlier.record()["settings"]["inputs"]
        overwrite |= [Path(one).name for one in inputs] == [_NAME]
    digits = load_digits(as_frame=True).frame.astype(int).rename(columns={"target": "digit"})
    with temporary.folder() as folder:
        digits.to_csv(path := Path(folder, _NAME), index=False)
        yield Job.of(inputs=path, output=output, truth="digit", overwrite=overwrite)
