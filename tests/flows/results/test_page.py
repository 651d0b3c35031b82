import io
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import pytest
from samples import blobs

from swarmcluster.clustering.core.descriptions import Chart
from swarmcluster.flows.methods import METHODS
from swarmcluster.flows.results.report import method_plots
from swarmcluster.flows.results.report.canvas import as_svg
from swarmcluster.flows.results.wording import number, percent
from swarmcluster.storage.errors import InputError


@pytest.fixture(scope="module")
def segments(clustered, customers):
    return clustered(customers(120), method="bee", k=3, truth="kind", transform="log1p")


def fits_its_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_report_says_what_was_clustered_and_found(segments, show):
    page = show(segments)
    assert page.inner_text("h1") == "3 clusters in 120 customers"
    for said in ("rows.parquet", "age, orders, spend", "Left out: email"):
        assert said in page.inner_text("#opening")
    assert "stand well apart" in page.inner_text("#verdict")
    rich = segments.profiles.sort_values("spend mean").iloc[-1]
    card = page.inner_text(f"#cluster-{rich['cluster']}").lower()
    for said in (
        "high spend",
        f"{rich['spend mean']:,.0f}",
        "pensioner (100%)",
        "typical customers",
    ):
        assert said in card
    students = segments.profiles.sort_values("spend mean").iloc[0]
    assert "▼\xa0spend" in page.inner_text(f"#cluster-{students['cluster']}")  # despite the skew
    assert "higher is better" in page.text_content("#metrics")
    assert "secret" not in page.content()
    page.set_viewport_size({"width": 390, "height": 800})
    assert fits_its_window(page)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_shows_its_own_picture(method, clustered, show):
    frame = pd.DataFrame(blobs(200, 2, 3)[0], columns=["across", "up"])
    run = clustered(frame, method=method, k=3, metric="euclidean")
    page = show(run)
    page.click("#method > summary")
    titles = page.locator("#method h3").all_inner_texts()
    assert titles == [chart.title for chart in run.estimator.charts()] != []
    assert all(svg.bounding_box()["height"] > 100 for svg in page.locator("svg").all())


def test_topics_have_keywords_examples_and_a_tree(clustered, stories, show):
    run = clustered(stories(), method="overlap", k=6, text="text", truth="topics")
    page = show(run)
    assert page.inner_text("h1") == "6 clusters in 240 documents"
    for topic in run.topics["topics"]:
        card = page.text_content(f"#cluster-{topic['cluster']}")
        assert topic["keywords"][0] in card
        assert topic["typical"][0]["text"] in card
        assert f"Cluster {topic['cluster']} " in page.text_content("#plot-topic_tree")
    assert "BCubed" in page.text_content("#metrics")
    assert "ARI" not in page.text_content("#metrics")


NAMES = ["</svg><script>alert(1)", r"$\nope{$ in $", "고객 나이", "{{ 7*7 }}\x0b"]


@pytest.fixture(scope="module")
def with_markup(clustered):
    x, labels = blobs(60, 4, 2)
    frame = pd.DataFrame(x + 9 * labels[:, None], columns=NAMES)
    frame["id"] = [f"<img src=x onerror=alert({i})>" for i in range(60)]
    frame["class"] = np.array(["<b>bold", "a & b"])[labels]
    return clustered(frame, method="bee", k=2, id="id", truth="class")


def tags_and_text(page):
    parser, tags, text = HTMLParser(), set(), []
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), text.append
    parser.feed(page)
    return tags, "".join(text)


def test_users_text_stays_text(with_markup, tmp_path, recwarn):
    with_markup.report(path := tmp_path / "report.html")
    tags, text = tags_and_text(path.read_text(encoding="utf-8"))
    assert not tags & {"script", "img"}
    for given in [*NAMES, "<img src=x", "<b>bold", "a & b"]:
        assert given.strip() in text
    tags, text = tags_and_text(with_markup._repr_html_())
    assert "script" not in tags
    assert "</svg><script>" in text
    assert not [warning for warning in recwarn if "Glyph" in str(warning.message)]
    with_markup.plot("profiles").savefig(io.BytesIO())


def test_a_browser_shows_users_text_and_runs_none_of_it(with_markup, show):
    page = show(with_markup)
    for name in NAMES:
        assert name.strip() in page.text_content("#plot-profiles")
    assert "<img src=x" in page.inner_text(".typical")
    assert "<b>bold" in page.inner_text("#clusters")


def test_many_clusters_stay_small_and_readable(clustered, show):
    x, _ = blobs(6000, 2, 1000, apart=30)
    init = x[np.unique(blobs(6000, 2, 1000)[1], return_index=True)[1]]
    settings = {"variant": "lloyd", "init": init}
    run = clustered(
        pd.DataFrame(x).add_prefix("x"), method="bee", k=1000, scale="none", set=settings
    )
    page = show(run)
    assert page.locator(".cluster").count() == 120
    assert "of the 1,000 clusters" in page.inner_text("#clusters")
    last = page.locator(".cluster").last
    assert not last.locator(".typical").is_visible()
    last.locator("summary").click()
    assert last.locator(".typical").is_visible()
    assert fits_its_window(page)
    assert len(run.profiles) == 1000


def test_changes_since_the_previous_run_are_shown(clustered, customers, show):
    settings = {"method": "bee", "columns": ["age", "orders"], "scale": "none"}
    before = customers(160).query("kind != 'student'")
    today = customers(160).query("kind != 'pensioner'").copy()
    today.loc[today["kind"] == "family", "age"] += 4
    today.loc[[4, 5], ["age", "orders"]] = [22, 8]
    first = clustered(before, k=2, **settings)
    page = show(run := clustered(today, k=2, previous=first.url, **settings))
    family, pensioners = first.labels[0], first.labels[3]
    said = page.inner_text("#changes")
    for part in ("Appeared: cluster 2.", f"Vanished: cluster {pensioners}.", "× its spread"):
        assert part in said
    assert f"#{family}\t● {run.titles[2]} #2\t2" in said
    assert page.locator("#cluster-2").count() == 1


@pytest.mark.parametrize("rows", [[[1.0]], [[5.0, 5, 5]] * 40, [[0.0], [1], [2], [9]]])
def test_one_cluster_and_next_to_no_data(rows, clustered, show):
    frame = pd.DataFrame(rows).add_prefix("x") + 0.5
    page = show(clustered(frame, method="bee", k=1))
    assert page.inner_text("h1").startswith("1 cluster in")
    assert "nan" not in page.inner_text("main").split()


def test_noise_and_a_prediction_with_empty_clusters(clustered, show):
    frame = pd.DataFrame(blobs(300, 2, 3, apart=5)[0], columns=["a", "b"])
    fitted = clustered(frame, k=3, set={"noise": True})
    page = show(fitted)
    assert f"belongs to no cluster: {(fitted.labels == -1).sum()} rows" in page.inner_text("main")
    assert "Noise" in page.text_content("#plot-map")
    page = show(clustered(frame[fitted.labels == 2][:5], model=fitted.url))
    assert "assigned to the clusters of an earlier run" in page.inner_text("#opening")
    assert [card.get_attribute("id") for card in page.locator(".cluster").all()] == ["cluster-2"]


@pytest.mark.parametrize("kind", ["lines", "bars", "stack"])
def test_a_chart_of_any_size_stays_small(kind):
    values = np.random.default_rng(0).random(
        (400 if kind == "stack" else 2, 100 if kind == "stack" else 3000)
    )
    series = {f"_{i}": row.tolist() for i, row in enumerate(values)}
    given = Chart(kind, "", "", "x", "y", list(range(values.shape[1])), series, list(range(50)))
    assert len(as_svg(method_plots.chart(given, lambda _: "red"))) < 1_000_000


def test_plots_come_from_python_and_leave_matplotlib_as_it_was(segments):
    with matplotlib.rc_context({"font.size": 31}):
        before = dict(matplotlib.rcParams)
        figures = segments.plots()
        assert dict(matplotlib.rcParams) == before
    assert list(figures)[:3] == ["sizes", "map", "profiles"]
    bars = [bar.get_width() for bar in figures["sizes"].axes[0].patches]
    assert bars == sorted(segments.profiles["rows"], reverse=True)
    with pytest.raises(InputError, match="Did you mean sizes"):
        segments.plot("size")


def test_a_notebook_gets_a_summary(segments):
    assert "3 clusters in 120 customers" in segments._repr_html_()
    assert all(title in segments._repr_html_() for title in segments.titles.values())


def test_a_report_replaces_only_a_report(segments, tmp_path):
    for name in ("data.csv", "index.html"):
        (tmp_path / name).write_text("mine")
        with pytest.raises(InputError, match=name):
            segments.report(tmp_path / name)
        assert (tmp_path / name).read_text() == "mine"
    segments.report(tmp_path / "report.html")
    segments.report(tmp_path / "report.html")


def test_numbers_keep_the_digits_that_matter():
    assert [number(v) for v in (41234.5, 0.12345, -2.0, 7, None)] == [
        "41,234",
        "0.123",
        "−2",
        "7",
        "–",
    ]
    assert number(52.52013, within=0.01) == "52.52"
    assert number(52.5234, within=0.001) == "52.5234"
    assert [percent(v) for v in (0, 0.0001, 0.123, 0.9999, 1)] == [
        "0%",
        "0.010%",
        "12%",
        ">99%",
        "100%",
    ]
