import base64
import gzip
import io
import json
import re
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib.image import imread

import swarmcluster
from swarmcluster.flows.results.explorer import colourings, content
from swarmcluster.flows.results.explorer.cells import FEWEST_CHARACTERS, read_cells
from swarmcluster.flows.results.explorer.sample import draw_rows
from swarmcluster.flows.results.report.findings import Findings
from swarmcluster.storage.errors import InputError

HOSTILE = [
    "</script><script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    '=HYPERLINK("x"), and\na line',
    " \u00a0@sum $$x$$ {{ 7*7 }} 고객",
    "-1.5",
]


def held(page):
    """The content of an explorer's page."""
    packed = re.search(r'id="content"[^>]*>([^<]*)', page.html)[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def cells(page):
    return pd.DataFrame(
        {
            one["name"]: np.array(one["values"], object)[one["codes"] or slice(None)]
            for one in held(page)["columns"]
        }
    )


def legend(colouring):
    return [colouring["labels"][code] for code in colouring["codes"]]


@pytest.fixture(scope="module")
def news(clustered, stories):
    frame = stories(120)[["id", "text"]]
    frame.loc[:4, "id"] = HOSTILE
    frame.loc[:4, "text"] = HOSTILE + (" " + frame["text"][:5])
    frame["=<b>desk"] = np.resize(HOSTILE[1:3], 120)
    frame["day"] = pd.date_range("2024-01-01", periods=120).strftime("%d/%m/%Y")
    frame["author"] = "secret agent"
    settings = {"describe": ["=<b>desk", "day"], "exclude": ["author"]}
    run = clustered(frame, method="bee", k=6, id="id", text="text", **settings)
    return run.rename({int(run.labels[0]): HOSTILE[1]})


@pytest.fixture(scope="module")
def news_page(news):
    return news.explore()


@pytest.fixture(scope="module")
def shops(clustered, customers):
    frame = customers(400)
    frame["weight"] = [f"{1 + i % 40} kg" if i % 2 else "500 g" for i in range(400)]
    frame["cluster"] = np.resize(["north", "south", None], 400)
    frame.loc[7, "age"] = np.nan
    described = ["weight", "cluster", "region"]
    return clustered(frame, method="bee", k=3, truth="kind", describe=described, impute=False)


@pytest.fixture
def opened(browser, tmp_path):
    """`opened(html)` is a page in an offline browser. Nothing may be fetched, run or refused."""
    context, events = browser.new_context(offline=True), []
    context.set_default_timeout(20_000)

    def show(html):
        (path := tmp_path / "page.html").write_text(html, encoding="utf-8")
        page = context.new_page()
        page.on("request", lambda r: r.url == path.as_uri() or events.append(r))
        page.on("console", lambda said: said.type in ("log", "info") or events.append(said.text))
        for name in ("dialog", "pageerror"):
            page.on(name, lambda event: events.append(event))
        page.goto(path.as_uri())
        page.frames[-1].wait_for_selector("#titles div")
        return page

    yield show
    context.close()
    assert events == []


def settled(page):
    page.evaluate(
        "async () => { for (let i = 0; i < 4; i++) await new Promise(requestAnimationFrame) }"
    )


def dots(page):
    """Where each row's dot is in the window."""
    settled(page)
    box = page.locator("main").bounding_box()
    found = page.evaluate("explorer.clusterOf.map((_, row) => explorer.map.onScreen(row))")
    return np.add(found, [box["x"], box["y"]])


def pixel(page, row):
    """The colour on the screen at a row's dot."""
    x, y = dots(page)[row]
    clip = {"x": x, "y": y, "width": 1, "height": 1}
    shot = page.screenshot(clip=clip, style="#titles, #tip { display: none }")
    return 255 * imread(io.BytesIO(shot))[0, 0, :3]


def drag(page, *corners):
    page.mouse.move(*corners[0])
    page.mouse.down()
    for corner in corners[1:]:
        page.mouse.move(*corner, steps=2)
    page.mouse.up()


def saved(page, within=None):
    with page.expect_download() as download:
        (within or page).click("#save")
    return pd.read_csv(download.value.path(), dtype=str, keep_default_na=False)


def test_the_map_zooms_moves_and_selects(news, news_page, opened):
    page = opened(news_page.html)
    whole = dots(page)
    middle = whole.mean(axis=0)
    for zoom, factor in [("#zoom-in", 2), ("#zoom-out", 1), ("#zoom-out", 0.5), ("#whole", 1)]:
        page.click(zoom)
        np.testing.assert_allclose(np.ptp(dots(page), axis=0), factor * np.ptp(whole, axis=0), 0.01)
    page.mouse.move(*middle)
    page.mouse.wheel(0, -120)
    page.wait_for_function("() => explorer.map.zoomed > 1.2")
    page.click("#whole")
    drag(page, middle, middle + 40)
    np.testing.assert_allclose(dots(page), whole + 40, atol=2)
    page.click("#whole")

    page.click("#lasso")
    west, north = whole.min(axis=0) - 9
    south = whole[:, 1].max() + 9
    east = np.sort(whole[:, 0])[np.diff(np.sort(whole[:, 0])).argmax() :][:2].mean()
    drag(page, (west, south), (west, north), (east, north), (east, south))
    inside = saved(page)
    assert list(inside["cluster"]) == [str(n) for n in news.labels[whole[:, 0] < east]]
    assert page.get_attribute("#move", "aria-pressed") == "true"
    page.click("#filters button")
    assert page.inner_text("#count") == "120 documents"
    page.set_viewport_size({"width": 390, "height": 800})
    settled(page)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_rows_are_found_read_and_coloured(news, news_page, opened):
    page = opened(news_page.html)
    page.fill("#search", "S58")
    page.wait_for_selector("#filters button")
    assert page.inner_text("#count") == "1 document"
    page.mouse.move(*dots(page)[58])
    assert "id s58" in page.inner_text("#tip")
    page.mouse.click(*dots(page)[58])
    cluster = next(one for one in Findings(news).clusters if one.number == news.labels[58])
    assert cluster.title in page.inner_text("#profile h2")
    assert cluster.keywords[-1] in page.inner_text("#profile")
    page.click("#clicked summary")
    assert "28/02/2024" in page.inner_text("#clicked")
    np.testing.assert_allclose(pixel(page, 58), [*bytes.fromhex(cluster.colour[1:])], atol=45)
    assert pixel(page, 61).min() > 200  # dimmed

    page.click("#clear")
    assert page.input_value("#search") == ""
    page.click(f"#legend button:has-text('#{cluster.number}')")
    assert page.inner_text("#count") == f"{cluster.rows} documents"
    typical = Findings(news).topics[cluster.number]["typical"][0]
    assert typical["id"] in page.inner_text("#rows summary")
    page.click("#filters button")
    page.fill("#search", "s118")
    page.wait_for_selector("#count:text-is('1 document')")
    page.select_option("#colour", "day")
    assert pixel(page, 118).max() < 100  # the latest are the darkest
    page.click("#clear")
    page.select_option("#colour", "=<b>desk")
    page.click("#legend button")
    assert page.inner_text("#count") == "60 documents"
    assert page.locator("#rows details").count() == 30
    page.click("#more")
    assert page.locator("#rows details").count() == 60
    page.fill("#search", '"goal striker" (')
    page.wait_for_selector("text=Nothing matches.")
    page.fill("#search", "GOAL keeper")
    page.wait_for_selector("mark")
    texts = news.to_pandas(["text"])["text"][::2]
    assert len(saved(page)) == (texts.str.contains("goal") & texts.str.contains("keeper")).sum()


def test_users_text_stays_text_in_a_notebook_and_in_the_csv(news, news_page, opened, tmp_path):
    page = opened(news_page._repr_html_())
    frame = page.frames[-1]
    assert HOSTILE[1] in frame.inner_text("#legend")
    news.export(tmp_path / "export.csv", columns="*")
    exported = pd.read_csv(tmp_path / "export.csv", dtype=str, keep_default_na=False)
    shared = ["id", "cluster", "text", "'=<b>desk", "day"]
    pd.testing.assert_frame_equal(saved(page, frame)[shared], exported[shared])
    frame.fill("#search", "alert(1)")
    frame.wait_for_selector("mark")
    for text in HOSTILE[:2]:
        assert text in frame.inner_text("#rows")
    assert frame.locator("img").count() == 0
    assert frame.evaluate("window.origin") == "null"


def test_titles_go_from_families_to_clusters_to_rows(clustered, opened):
    rng = np.random.default_rng(0)
    centres = np.array([(60 * (i // 4) + 9 * (i % 2), 9 * (i % 4 // 2)) for i in range(16)])
    frame = pd.DataFrame(centres.repeat(25, axis=0) + rng.normal(size=(400, 2)), columns=[*"ab"])
    run = clustered(frame, method="ant", k=16, scale="none")
    page = opened(run.explore().html)
    families = {one["title"]: one["rows"] for one in run.families.values()}
    title = page.locator("#titles div").first
    said = title.inner_text()
    assert set(page.locator("#titles div").all_inner_texts()) <= set(families)
    box = title.bounding_box()
    page.mouse.click(box["x"] + 5, box["y"] + 5)
    assert page.inner_text("#count") == f"{families[said]} rows"
    page.click("#clear")
    page.click("#zoom-in")
    assert page.wait_for_selector("#titles .cluster").inner_text() in run.titles.values()
    page.click("#whole")
    page.mouse.move(*dots(page)[0])
    for _ in range(12):
        page.mouse.wheel(0, -120)
        settled(page)
    assert int(page.wait_for_selector("#titles .row").inner_text()) < 100


def test_it_holds_only_what_was_clustered_or_described(news_page, shops):
    page = shops.explore()
    for one in (news_page, page):
        assert "secret" not in one.html + json.dumps(held(one))
    found = cells(page)
    kept = shops.to_pandas("*").query("cluster > -2")
    assert len(found) == 399
    assert "not on the map: 1 customer" in page.html
    assert list(found["customer_id"]) == list(kept["customer_id"])
    assert list(found["spend"].astype(float)) == list(kept["spend"])
    assert list(found["cluster"].astype(int)) == list(kept["cluster"])
    colours = {one["name"]: one for one in held(page)["colourings"]}
    assert legend(colours["kind"]) == list(kept["kind"])
    assert legend(colours["cluster_input"])[:3] == ["north", "south", "No value"]
    assert colours["weight"]["codes"][0] == 0 < colours["weight"]["codes"][38]  # 500 g, 40 kg
    day = next(one for one in held(news_page)["colourings"] if one["name"] == "day")
    assert day["codes"] == sorted(day["codes"])
    assert day["labels"][0] == "before 2024-01-14"


def test_a_prediction_is_coloured_as_its_model_reads_it():
    frame = pd.DataFrame({"Spend": np.r_[1:40, -999], "load": [f"{i} kg" for i in range(40)]})
    model = swarmcluster.cluster(frame, method="bee", k=2)
    predicted = model.predict(frame.rename(columns=str.lower))
    spend, load = held(predicted.explore())["colourings"][-2:]
    assert legend(spend)[-1] == "No value"
    assert legend(load)[-1] == "from 35 kg"


def test_an_outlier_score_is_a_colour(shops, monkeypatch):
    monkeypatch.setitem(shops.outputs, "outlier_score", shops.outputs["distance"])
    page = shops.explore()
    colour = next(one for one in held(page)["colourings"] if one["name"] == "outlier_score")
    order = np.argsort(cells(page)["outlier_score"].astype(float))
    assert list(np.array(colour["codes"])[order]) == sorted(colour["codes"])
    assert max(colour["codes"]) == 8


@pytest.mark.parametrize("scale", [1e-3, 1, 1e9])
@pytest.mark.parametrize("shift", [0, 2000])
def test_each_number_lies_in_the_range_that_its_colour_names(scale, shift):
    x = scale * (np.random.default_rng(0).lognormal(size=2000) + shift)
    made = colourings.by_number(np.append(x, np.nan), {})
    edges = [float(label.split()[1].replace(",", "")) for label in made.labels[1:-1]]
    assert len(edges) == 8
    assert list(made.codes) == [*np.searchsorted(edges, x, side="right"), 9]


def test_rare_categories_share_a_colour():
    made = colourings.by_category(pa.array([f"p{i}" for i in [*range(300), *range(200)]]))
    assert made.labels[:3] == ["p0", "p1", "p2"]
    assert legend(made._asdict())[199:201] == ["p199", "All other values"]


def test_a_sample_keeps_small_clusters(small_blocks):
    x = np.repeat([0.0, 50, 100], [3000, 1000, 4]) + np.linspace(0, 1, 4004)
    run = swarmcluster.cluster(x[:, None], method="bee", k=3, transform="none", scale="none")
    positions, ranks = draw_rows(run, 200, [[17]])
    counts = np.bincount(np.searchsorted([3000, 4000], positions, side="right"))
    assert counts.sum() == len(set(positions)) == 200
    assert 2 < counts[0] / counts[1] < 4.5
    assert counts[2] == 4
    assert positions[ranks.argmin()] == 17


def test_texts_are_cut_and_then_rows_dropped_to_fit(news, news_page, monkeypatch):
    whole = cells(news_page).set_index("id")["text"]
    n_bytes = len(json.dumps(held(news_page), separators=(",", ":")))
    monkeypatch.setattr(content, "MOST_UNPACKED", n_bytes - 1000)
    page = news.explore()
    longest = int(re.search(r"cut to their first (\d+) characters", page.html)[1])
    assert list(cells(page)["text"]) == [
        text if len(text) <= longest else text[: longest - 1] + "…" for text in whole
    ]
    monkeypatch.setattr(content, "MOST_PACKED", 4000)
    page = news.explore()
    found = cells(page)
    assert len(re.search(r'id="content"[^>]*>([^<]*)', page.html)[1]) <= 4000
    assert f"a sample of {len(found)} of the 120 documents" in page.html
    assert found["cluster"].nunique() == 6


def test_long_texts_are_cut_while_they_are_read(news):
    read = read_cells(news.table, np.arange(120), ["text"], most_bytes=4000)
    assert read.longest == max(map(len, read.columns["text"].to_pylist())) == FEWEST_CHARACTERS


def test_the_command_replaces_only_an_explorer(shops, command, tmp_path):
    shops.save(tmp_path / "shops.zarr")
    (tmp_path / "shops.zarr").chmod(0o700)
    for _ in range(2):
        command(f"explore {tmp_path}/shops.zarr")
    assert (tmp_path / "shops.explorer.html").stat().st_mode & 0o077 == 0
    with pytest.raises(InputError, match="is not a report"):
        shops.report(tmp_path / "shops.explorer.html")
    (tmp_path / "mine.html").write_text("<p>Mine")
    with pytest.raises(InputError, match="is not an explorer"):
        shops.explore(tmp_path / "mine.html")
    with pytest.raises(InputError, match=r"must end in \.html"):
        shops.explore(tmp_path / "shops.csv")


@pytest.mark.parametrize("mapped", [False, True])
def test_a_prediction_needs_its_model_or_a_map(mapped, tmp_path):
    x = [[0.1, 1], [0.2, 2], [9.1, 8], [9.2, 9]]
    model = swarmcluster.cluster(x, method="bee", k=2, map=mapped, output=tmp_path / "m.zarr")
    predicted = model.predict(x[:1], output=tmp_path / "p.zarr")
    assert len(cells(predicted.explore())) == 1
    shutil.rmtree(tmp_path / "m.zarr")
    predicted = swarmcluster.open_run(predicted.url)
    if mapped:
        assert len(cells(predicted.explore())) == 1
    else:
        with pytest.raises(InputError, match="it has no map, and its model's run"):
            predicted.explore()


def test_a_fit_is_coloured_by_the_scores_that_it_exports(news, news_page):
    shown = cells(news_page)["outlier_score"].astype(float)
    np.testing.assert_allclose(shown, news.to_pandas()["outlier_score"], rtol=1e-5)
    assert "outlier_score" in [one["name"] for one in held(news_page)["colourings"]]
