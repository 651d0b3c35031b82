import numpy as np
import pandas as pd
import pytest

import swarmcluster
from swarmcluster.flows.results.report.colours import PALETTE, colours
from swarmcluster.flows.results.summary import run_as_text

KIND = np.arange(300) % 3


def by_kind(run):
    return [run.titles[number] for number in run.labels[:3]]


def noisy(*means):
    return np.array(means, float)[KIND] + np.random.default_rng(sum(means)).normal(0, 0.3, 300)


@pytest.fixture(scope="module")
def subscribers():
    frame = pd.DataFrame({"CustomerID": [f"c{i}" for i in range(300)], "tenure": noisy(3, 60, 60)})
    frame["Contract"] = np.array(["Month-to-month", "Two year", "One year"])[KIND]
    frame["PaperlessBilling"] = np.array(["No", "Yes", "No"])[KIND]
    for service in ("Backup", "Security", "Streaming"):
        frame[service] = np.where(KIND == 2, "No line at all", np.resize(["Yes", "No"], 300))
    frame["revenue"] = np.array([10.0, 80, 10])[KIND]
    frame["Churn"] = np.where((KIND == 0) & (np.arange(300) < 150), "Yes", "No")
    used = [name for name in frame if name not in ("CustomerID", "revenue", "Churn")]
    return swarmcluster.cluster(frame, method="bee", k=3, columns=used, describe=["Churn"])


def test_titles_are_in_plain_words_and_repeat_nothing(subscribers):
    first, second, third = (title.lower().split(", ") for title in by_kind(subscribers))
    assert {"month-to-month", "new"} <= {*first}
    assert {"two year contract", "long-standing"} <= {*second}
    assert sum(part in ("no line at all", "one year contract") for part in third) == 1
    for title in subscribers.titles.values():
        assert title in run_as_text(subscribers)
        assert title in subscribers._repr_html_()


def test_a_yes_needs_its_column_and_markers_keep_their_names(clustered):
    answers = {"HasGarden": np.array(["Yes", "No", "No"])[KIND], "rooms": noisy(5, 9, 1)}
    run = clustered(pd.DataFrame(answers), method="bee", k=3, columns=list(answers))
    assert by_kind(run)[0] == "Garden"
    assert by_kind(run)[1].startswith("High rooms")
    markers = {"CD4": noisy(5, 0, 0), "CD8": noisy(0, 6, 0), "HLA-DR": noisy(0, 0, 7)}
    run = clustered(pd.DataFrame(markers), method="bee", k=3)
    assert [title.split(",")[0] for title in by_kind(run)] == ["CD4+", "CD8+", "HLA-DR+"]


def test_places_are_titled_across_the_date_line(clustered):
    lon = (noisy(180, 10, 290) + 180) % 360 - 180
    run = clustered(pd.DataFrame({"lat": noisy(20, 50, 40), "lon": lon}), method="bee", k=3)
    assert by_kind(run)[0][:-1] == "Around 20°N, 180°"
    assert by_kind(run)[1:] == ["Around 50°N, 10°E", "Around 40°N, 70°W"]


def test_titles_differ_even_where_clusters_hardly_do(clustered):
    run = clustered(pd.DataFrame({"x": np.random.default_rng(0).random(300)}), method="bee", k=12)
    assert len(set(run.titles.values())) == 12


def test_the_page_leads_with_amounts_and_described_columns(subscribers, show):
    page = show(subscribers)
    first, second, _ = by_kind(subscribers)
    leads = " ".join(page.inner_text("#leads").split())
    assert f"“{second}”: 33% of customers, 80% of revenue." in leads
    assert f"Churn rate is 50% in ● “{first}”" in leads
    assert "Contract" in page.inner_text(f"#cluster-{subscribers.labels[0]} .typical")
    assert not page.locator("#method svg").first.is_visible()
    assert not page.locator("#metrics table").first.is_visible()


def test_edits_are_told_and_names_stay_text(subscribers, show):
    name, taken = r"<b>$\nope{$</b>", subscribers.titles[0]
    renamed = subscribers.rename({1: name, 2: taken})
    assert renamed.titles == {0: f"{taken} (A)", 1: name, 2: taken}
    page = show(renamed.merge([0, 2]))
    assert "clusters 0, 2 were merged into 0" in page.inner_text("#edits")
    for place in ("#glance", "#cluster-1", "#plot-profiles"):
        assert name in page.text_content(place)


def test_the_methods_chart_has_the_clusters_colours(clustered):
    from matplotlib.colors import to_hex

    frame = pd.DataFrame({"a": noisy(0, 9, 20), "b": noisy(0, 21, 2)})
    run = swarmcluster.open_run(clustered(frame, method="ant", k=3).url).merge([1, 2])
    labels = [int(label) for label in run.estimator.charts()[0].series]
    bands = run.plot("shaving_diagram").axes[0].collections[:3]
    expected = [PALETTE[min(run.numbers[label], 1)] for label in labels]
    assert [to_hex(band.get_facecolor()[0]) for band in bands] == expected


def test_a_colour_outlasts_other_clusters():
    before, after = colours({0: 1, 1: 0, 2: 1}), colours({1: 2, 2: 1, 21: 1})
    assert (after[1], after[2]) == (before[1], before[2])
    assert len(set(after.values())) == 3
