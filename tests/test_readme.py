"""The README's examples, as they are printed."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from swarmcluster import open_run

README = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")


def people(ids, seed):
    rng, n = np.random.default_rng(seed), len(ids)
    zeal = rng.normal(size=n)
    return pd.DataFrame(
        {
            "customer_id": ids,
            "age": np.where(rng.random(n) < 0.03, np.nan, rng.integers(18, 80, n)),
            "spend": np.exp(5 + zeal + rng.normal(size=n) / 2),
            "plan": np.where(zeal > 0.3, "pro", "free"),
            "churn": zeal + rng.normal(size=n) < -1,
        }
    )


def test_the_first_job_runs_as_printed(command):
    rng, topic = np.random.default_rng(0), np.arange(900) % 3
    x = (rng.normal(size=(3, 48))[topic] + 0.3 * rng.normal(size=(900, 48))).astype("f4")
    rows = pd.DataFrame({"id": [f"d{i}" for i in range(900)], "embedding": list(x)})
    Path("embeddings").mkdir()
    rows[:400].to_parquet("embeddings/0.parquet")
    rows[400:800].to_parquet("embeddings/1.parquet")
    rows[800:].to_parquet("tomorrow.parquet")
    for line in re.search(r"```sh\n(.*?)```", README, re.S)[1].splitlines():
        command(line.removeprefix("swarmcluster "))

    found = [*pd.read_parquet("clusters.parquet")["cluster"], *open_run("tomorrow.zarr").labels]
    assert len({*zip(found, topic, strict=True)}) == len({*found}) == 3
    assert Path("run.explorer.html").exists()


def test_from_a_frame_to_names_that_hold_the_next_day():
    today, new = people(np.arange(1000, 2500), 0), people(np.arange(3000, 3020), 1)
    tomorrow = pd.concat([today[20:], new])
    names = {"customers": today, "new_customers": new, "customers_next_day": tomorrow}
    exec(re.search(r"```python\n(.*?)```", README, re.S)[1], names)

    run, next_day = names["run"], names["next_day"]
    assert sorted(names["segments"].cluster.unique()) == [0, 1, 2, 3, 5]
    assert "churn" not in run.preparation["columns"]
    assert next_day.names == {0: "Core", 3: "Occasional"}
    assert next_day.changes["ids"]["moved"] < 0.02 * len(today)
    late = next_day.to_pandas()[-20:]
    assert (late.cluster == names["assigned"].cluster).mean() >= 0.9
