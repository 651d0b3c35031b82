import shutil

import numpy as np
import pandas as pd
import pytest

from swarmcluster.flows import Job
from swarmcluster.flows.run import run_job

FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
SUBJECTS = [
    "football goal striker league keeper match coach stadium",
    "tennis serve racket court volley umpire match coach",
    "shares dividend stock broker profit investor market bank",
    "loan mortgage interest credit lender borrower market bank",
    "rain storm cloud forecast thunder flood weather wind",
    "snow frost blizzard winter sleet glacier weather wind",
]


@pytest.fixture(scope="session")
def clustered(tmp_path_factory):
    """`clustered(frame, **settings)` is the run of a DataFrame."""

    def run(frame, **settings):
        folder = tmp_path_factory.mktemp("run")
        frame.to_parquet(folder / "rows.parquet")
        return run_job(Job.of(inputs=folder / "rows.parquet", output=folder / "r.zarr", **settings))

    return run


@pytest.fixture(scope="session")
def customers():
    """`customers(n)` has students, families and, with `kinds=3`, a few wealthy pensioners."""

    def make(n=300, kinds=3, seed=0):
        rng = np.random.default_rng(seed)
        kind = np.array([0, 0, 0, 0, 1, 1, 1, 2])[np.arange(n) % 8] % kinds
        return pd.DataFrame(
            {
                "customer_id": [f"{i:06}" for i in range(n)],
                "age": (np.array([22, 42, 72])[kind] * rng.lognormal(0, 0.05, n)).round(),
                "orders": (np.array([8, 60, 20])[kind] * rng.lognormal(0, 0.1, n)).round(),
                "spend": (np.array([90, 2500, 40_000])[kind] * rng.lognormal(0, 0.2, n)).round(2),
                "region": np.array(["city", "suburb", "coast"])[kind],
                "email": [f"secret{i}@example.com" for i in range(n)],
                "kind": np.array(["student", "family", "pensioner"])[kind],
            }
        )

    return make


@pytest.fixture(scope="session")
def stories():
    """`stories(n)` are about six subjects in three pairs. The last is half sport, half finance."""

    def make(n=240, seed=0):
        rng = np.random.default_rng(seed)
        texts = [" ".join(rng.choice(SUBJECTS[i % 6].split(), 14)) for i in range(n - 1)]
        texts.append(f"{SUBJECTS[0]} {SUBJECTS[2]}")
        topics = [*([str(i % 6)] for i in range(n - 1)), ["0", "2"]]
        return pd.DataFrame({"id": [f"s{i}" for i in range(n)], "text": texts, "topics": topics})

    return make


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def show(browser, tmp_path):
    """`show(run)` is its report in an offline browser. Nothing may be fetched, run or refused."""
    context, events = browser.new_context(offline=True), []

    def opened(run):
        run.report(path := tmp_path / "report.html")
        assert path.stat().st_size < 5_000_000
        page = context.new_page()
        page.on(
            "request", lambda r: r.url in path.as_uri() or r.url[:5] == "data:" or events.append(r)
        )
        for name in ("dialog", "pageerror", "console"):
            page.on(name, lambda event: events.append(event))
        page.goto(path.as_uri())
        return page

    yield opened
    context.close()
    assert events == []
