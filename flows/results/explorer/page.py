"""Make an explorer's page: Bokeh's script and figure, our own scripts, and the packed content."""

import base64
import hashlib
import os
from dataclasses import dataclass, field
from html import escape
from importlib.resources import files as package_files

from bokeh.embed import json_item
from bokeh.models import ColumnDataSource, LassoSelectTool, PanTool, Range1d, WheelZoomTool
from bokeh.plotting import figure
from bokeh.resources import Resources
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from swarmcluster.clustering.core.progress import in_stage
from swarmcluster.flows.results.explorer.content import Content
from swarmcluster.flows.results.report.findings import Findings
from swarmcluster.flows.results.report.page import page_url
from swarmcluster.flows.results.stored_run import StoredRun
from swarmcluster.flows.results.wording import clip, listing
from swarmcluster.flows.runtime.notices import log
from swarmcluster.storage.errors import InputError
from swarmcluster.storage.replacing import replacing
from swarmcluster.storage.wording import count

_MARK = '<meta name="generator" content="swarmcluster explorer">'
_SCRIPTS = "rows.js", "map.js", "explorer.js"  # each uses those before it


@dataclass(frozen=True)
class Explorer:
    """An explorer's page. A notebook shows it in a frame of its own."""

    html: str = field(repr=False)

    def _repr_html_(self) -> str:
        """A frame that holds the page, and keeps it and the notebook out of each other's reach."""
        return (
            '<iframe title="Explorer" sandbox="allow-scripts allow-downloads" '
            f'style="width: 100%; height: 700px; border: 0" srcdoc="{escape(self.html)}"></iframe>'
        )


def explore(run: StoredRun, location: str | os.PathLike[str] | None) -> Explorer:
    """Make a run's explorer, and write it to any location.

    It replaces an earlier explorer, and raises InputError for any other existing file.
    """
    url = None if location is None else page_url(location, "an explorer", _MARK)
    found = Findings(run)
    if not found.n_kept:
        raise InputError(f"All rows of {run.url} were set aside, so there is nothing to explore.")
    if not (run.job.map or run.has_model):
        raise InputError(
            f"Cannot explore {run.url}: it has no map, and its model's run, which is needed to "
            "draw one, is gone. Put that run back, or predict again."
        )
    with in_stage("explore"):
        content, notes = Content(found).packed()
    page = _render(found, content, notes)
    if url is not None:
        with replacing(url, run.permissions(url)) as stream:
            stream.write(page.encode())
    for note in notes:
        log.warning("%s", note)
    return Explorer(page)


def _render(found: Findings, content: str, notes: list[str]) -> str:
    """Fill the template. The page's policy lets no script run but these, and nothing be fetched."""
    folder = package_files(__package__) / "templates"
    scripts = [
        "\n".join(Resources(mode="inline", components=["bokeh"]).js_raw),
        "\n".join((folder / name).read_text(encoding="utf-8") for name in _SCRIPTS),
    ]
    hashes = [base64.b64encode(hashlib.sha256(one.encode()).digest()).decode() for one in scripts]
    templates = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined
    )
    templates.policies["json.dumps_kwargs"] = {"sort_keys": False}  # Bokeh reads them in order
    metrics = found.metrics
    return templates.get_template("explorer.html").render(
        mark=Markup(_MARK),
        headline=f"{count(metrics['n_clusters'], 'cluster')} in "
        f"{count(metrics['n_rows'], found.noun)}",
        sources=listing(found.run.table.sources, 1),
        found=found,
        notes=notes,
        figure=json_item(_figure(found)),
        content=Markup(content),
        scripts=map(Markup, scripts),
        hashes=hashes,
    )


def _figure(found: Findings) -> figure:
    """The empty map, with its tools and, for places, its axes. `map.js` fills in its one image.

    Without a graphics card, neither Bokeh's markers nor Plotly's draw 200,000 dots at a rate that
    allows zooming.
    """
    zoom = WheelZoomTool(speed=1 / 300, zoom_on_axis=False)
    pan = PanTool(name="move")
    plot = figure(
        x_range=Range1d(),
        y_range=Range1d(),
        sizing_mode="stretch_both",
        tools=[pan, zoom, LassoSelectTool(name="lasso", continuous=False)],
        active_drag=pan,
        active_scroll=zoom,
        toolbar_location=None,
        context_menu=None,
        outline_line_color=None,
        min_border=0,
    )
    image = ColumnDataSource({key: [] for key in ("image", "x", "y", "dw", "dh")}, name="image")
    plot.image_rgba(source=image)
    plot.grid.visible = False
    plot.axis.visible = found.on_globe
    if found.on_globe:
        plot.yaxis.axis_label, plot.xaxis.axis_label = map(clip, found.space["places"][0])
        plot.yaxis.bounds = -90, 90
        plot.min_border_left = 80  # or the map would shift as its ticks get longer
    return plot
