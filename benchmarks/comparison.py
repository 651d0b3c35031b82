"""`compare` on a study of stimulated blood cells: its finding, and its rate of false ones."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

import swarmcluster
from benchmarks.common import parser, print_table
from swarmcluster.flows.results.comparison import keys
from swarmcluster.flows.results.comparison.design import design_of
from swarmcluster.flows.results.comparison.figures import figures
from swarmcluster.flows.results.comparison.medians import cell_medians, numbers_of
from swarmcluster.flows.results.comparison.text import LEVEL


def finding(run: Any) -> None:
    """The B cells are the cluster with the most CD20. Wilcoxon's p is computed apart from ours."""
    frame = run.compare("condition", unit="source", pair="patient")
    b_cells = frame["cluster"][frame["value"].where(frame["column"] == "CD20").idxmax()]
    line = frame.query(f"cluster == {b_cells} and column == 'pS6' and group == 'BCRXL'").iloc[0]
    cells = run.to_pandas(["pS6", "condition", "patient"]).query(f"cluster == {b_cells}")
    medians = np.arcsinh(cells.groupby(["patient", "condition"])["pS6"].median().unstack() / 5)
    ranked = stats.wilcoxon(medians["BCRXL"], medians["Ref"]).pvalue
    tested = [f"{p:.2g}" for p in (line["p"], line["p_adjusted"], ranked)]
    print_table(
        ["pS6 in", "Reference", "Stimulated", "Pairs", "p", "Adjusted p", "Wilcoxon's p"],
        [[line["title"], line["others"], line["value"], line["n_tested"], *tested]],
    )


def shuffled(run: Any, n_trials: int) -> list[list[Any]]:
    """Shuffle the files' conditions. A file's counts and medians stay, so they are found once."""
    table, names = run.table, run.marker_scale.names
    given = [keys.plain_key(table, name, "") for name in ("condition", "source", "patient")]
    design = design_of(run._parts, *given)
    medians = cell_medians(run._parts, design, *numbers_of(run, names))
    groups, pairs = (design.samples[name].to_numpy() for name in ("group", "pair"))
    rng = np.random.default_rng(0)
    trials = {
        # Swapping the first donor's files too would give the same tests again.
        "Within donors, paired": [groups ^ (2 * swaps >> pairs & 1) for swaps in range(2**7)],
        "Among files, unpaired": [rng.permutation(groups) for _ in range(n_trials)],
    }
    rows = []
    for (name, its), pair in zip(trials.items(), (design.pair, None), strict=True):
        reported = 0
        for one in its:
            trial = replace(design, samples=design.samples.assign(group=one), pair=pair)
            reported += (figures(trial, {}, names, medians)[1]["p_adjusted"] < LEVEL).any()
        rows.append([run.metrics["n_clusters"], name, len(its), f"{reported / len(its):.1%}"])
    return rows


def main() -> None:
    arguments = parser(__doc__, data=True)
    arguments.add_argument("--trials", type=int, default=300)
    given = arguments.parse_args()
    study = given.data / "instruments" / "bcrxl"
    with tempfile.TemporaryDirectory() as name:
        run = swarmcluster.cluster(study, join=next(study.glob("*.csv")), output=Path(name) / "r")
        finding(run)
        rows = shuffled(run, given.trials) + shuffled(run.recut(20), given.trials)
    print_table(["Clusters", "Shuffled", "Trials", "With any difference"], rows)


if __name__ == "__main__":
    main()
