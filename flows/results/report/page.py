"""Render the HTML report and the notebook summary. Templates escape all but the drawings."""

import os
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from swarmcluster.clustering.metrics.many_clusters import LARGEST_SHOWN, SMALLEST_SHOWN
from swarmcluster.flows.record.declared import DOUBTFUL
from swarmcluster.flows.results import wording
from swarmcluster.flows.results.monitoring import largest_changes
from swarmcluster.flows.results.report.examples import examples
from swarmcluster.flows.results.report.file_mix import file_mix
from swarmcluster.flows.results.report.findings import FEW_CLUSTERS, Findings
from swarmcluster.flows.results.report.outcomes import Outcomes
from swarmcluster.flows.results.report.pictures import BY, Picture, pictures
from swarmcluster.flows.results.report.unusual import unusual_rows
from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.flows.results.summary import listed_families
from swarmcluster.storage import files
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.replacing import present, replacing
from swarmcluster.storage.wording import count

_MARK = '<meta name="generator" content="swarmcluster">'
_LONGEST_TITLE = 300
_HEAD_BYTES = 128  # a page that merely quotes or embeds a report has the mark further down


def write_report(run: StoredRun, location: str | os.PathLike[str], title: str | None) -> None:
    """Write a run's report as one self-contained HTML file.

    It replaces an earlier report, and raises InputError for any other existing file.
    """
    url = page_url(location, "a report", _MARK)
    found = Findings(run)
    drawn = pictures(found)
    page = _render(
        "report.html",
        found,
        mark=Markup(_MARK),
        title=wording.clip(title, _LONGEST_TITLE).strip(),
        pictures=drawn,
        groupings=[name for name in drawn if name.startswith(BY)],
        examples=examples(found),
        unusual=unusual_rows(found),
        files=file_mix(found),
        most_listed=FEW_CLUSTERS,
        largest=LARGEST_SHOWN,
        smallest=SMALLEST_SHOWN,
    )
    with replacing(url, run.permissions(url)) as stream:
        stream.write(page.encode())


def page_url(location: str | os.PathLike[str], kind: str, mark: str) -> str:
    """The URL to write a kind of page to. Raises InputError if a file there lacks its `mark`."""
    url = files.absolute(location)
    if not url.lower().endswith((".html", ".htm")):
        raise InputError(
            f"{kind.capitalize()} is an HTML file, so its name must end in .html, unlike {url}."
        )
    with present(url) as old:
        if old is not None and mark.encode() not in old.read(_HEAD_BYTES):
            raise InputError(f"{url} exists and is not {kind}. Choose another name.")
    return url


def summary_html(run: StoredRun) -> str:
    """Render a run's short HTML summary for a notebook, without pictures."""
    return _render("summary.html", Findings(run), families=listed_families(run))


def _render(template: str, found: Findings, **more: Any) -> str:
    """Fill the named HTML template with a run's findings and metrics, and the variables `more`."""
    measured = {key: found.metrics[key] for key in wording.METRIC_NAMES if key in found.metrics}
    given = {"found": found, "run": found.run, "metrics": found.metrics, "measured": measured}
    given["outcomes"] = Outcomes(found)
    return _templates().get_template(template).render(given | more)


def _drawing(picture: Picture) -> Markup:
    """Draw a picture, without its title, as inline SVG that a template does not escape."""
    from swarmcluster.flows.results.report.canvas import as_svg

    return Markup(as_svg(picture.draw(titled=False)))


@cache
def _templates() -> Environment:
    """The Jinja environment that loads the report's templates, with their filters and constants."""
    made = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    for name in ("clip", "edit", "listing", "number", "percent", "setting"):
        made.filters[name] = getattr(wording, name)
    made.filters |= {"count": count, "drawing": _drawing, "largest_changes": largest_changes}
    made.globals |= {"METRIC_NAMES": wording.METRIC_NAMES, "METRIC_HELP": wording.METRIC_HELP}
    made.globals["DOUBTFUL"] = DOUBTFUL
    return made
