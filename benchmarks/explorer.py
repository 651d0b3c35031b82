"""The explorer of 200,000 documents: its size, and the time to write, open, zoom and search it.

The documents are random passages of BBC news, too long to fit whole. It needs playwright, and
`chromium` on the path. The browser has no graphics card and no network.
"""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

import swarmcluster
from benchmarks.common import parser, print_table
from benchmarks.documents import labelled

_CHARACTERS = 500
_FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
# Turns the wheel before every frame, in and then out. Gives the milliseconds between the pictures.
_ZOOM = """async () => {
  const { view } = explorer.map;
  const { x, y, width, height } = view.el.getBoundingClientRect();
  const where = { clientX: x + width / 2, clientY: y + height / 2, bubbles: true };
  const times = [];
  view.repainted.connect(() => times.push(performance.now()));
  for (let step = 0; step < 120; step++) {
    const deltaY = step < 60 ? -8 : 8;
    view.canvas_view.events_el.dispatchEvent(new WheelEvent("wheel", { deltaY, ...where }));
    await new Promise(requestAnimationFrame);
  }
  return times.slice(1).map((time, i) => time - times[i]);
}"""


def passages(data: Path, n: int) -> pd.DataFrame:
    """Passages from random places in the articles, with an ID and their article's section."""
    texts, sections = labelled(data, "bbc")
    rng = np.random.default_rng(0)
    rows = []
    for place, article in enumerate(rng.integers(len(texts), size=n)):
        start = rng.integers(max(len(texts[article]) - _CHARACTERS, 1))
        rows.append((f"d{place}", texts[article][start : start + _CHARACTERS], *sections[article]))
    return pd.DataFrame(rows, columns=["id", "text", "section"])


def in_browser(path: Path, density: int) -> list[float]:
    """Seconds to open; the median and 95th percentile of a frame's ms; seconds to search."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)
        page = browser.new_page(
            offline=True, viewport={"width": 1440, "height": 800}, device_scale_factor=density
        )
        start = time.perf_counter()
        page.goto(path.as_uri())
        page.wait_for_selector("body:not([aria-busy])")
        opening = time.perf_counter() - start
        frames = page.evaluate(_ZOOM)
        start = time.perf_counter()
        page.fill("#search", "interest rates")
        page.wait_for_selector("mark")
        return [opening, *np.percentile(frames, [50, 95]), time.perf_counter() - start]


def main() -> None:
    """Cluster the passages, write their explorer, and drive it on a plain and a dense screen."""
    arguments = parser(__doc__, data=True)
    arguments.add_argument("--rows", type=int, default=200_000)
    given = arguments.parse_args()
    frame = passages(given.data, given.rows)
    run = swarmcluster.cluster(frame, text="text", id="id", describe="section", k=40, map=True)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        run.explore(path := Path(folder, "explorer.html"))
        made = [path.stat().st_size / 1e6, time.perf_counter() - start]
        print_table(
            ["Screen", "MB", "Write, s", "Open, s", "Frame, ms", "95%, ms", "Search, s"],
            [[f"{density}×", *made, *in_browser(path, density)] for density in (1, 2)],
        )


if __name__ == "__main__":
    main()
