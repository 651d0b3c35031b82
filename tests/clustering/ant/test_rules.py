"""Every rule of the ant method has an input that comes out worse without it."""

from itertools import combinations

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from benchmarks.ant_cases import CASES, topics, uniform
from benchmarks.ant_rules import RULES, scores, without
from swarmcluster import AntClustering

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# For each rule, a case and the ARI that it reaches, with or without k, only under that rule.
NEEDED = {
    "Twice the arcs on small data": ("noisy moons", 0.95),
    "Loose clumps": ("rough copies of all rows", 0.9),
    "The tightest clumps are copies": ("near-copies of noise", 1),
    "Few clumps are clusters": ("50 far groups of 20", 1),
    "Remote clumps are clusters": ("5 tight groups", 1),
    "Remote copies keep their ants": ("far copies", 1),
    "Layers": ("a count", 0.99),
    "Layers with strays": ("a count with strays", 0.99),
    "Layers with rounding": ("a rounded count", 0.99),
    "Arcs across a gap are cut short": ("(8000, 20) in 2 columns, 12σ apart", 1),
    "Ants take several steps": ("8 uneven groups, draw 1", 0.83),
    "Long arcs get less pheromone": ("8 uneven groups, draw 3", 0.9),
    "Background pheromone": ("rings, draw 0", 0.99),
    "A density tree in few dimensions": ("spirals, draw 0", 0.99),
    "A community tree in many": ("(2000, 2000) in 30 columns, 4.5σ apart", 0.9),
    "Far arcs join late": ("a square", 1),
    "A branch has three nodes": ("8 uneven groups, draw 8", 0.82),
    "Depth counts more than size": ("a square", 1),
    "Chance grows with the rows": ("a square", 1),
    "Small branches against their own size": ("(8000, 100) in 3 columns, 7σ apart", 0.95),
    "Chance on few rows": ("noise, 60 × 2, draw 0", 1),
    "Isolated branches": ("(5, 5, 5) in 2 columns, 20σ apart", 1),
    "Thin curves": ("spirals, draw 1", 0.99),
    "The cut that agrees most": ("4 uneven groups, draw 4", 0.6),
    "Weak branches are negligible": ("rings, draw 0", 0.99),
    "Neighbours vote": ("8 uneven groups, draw 0", 0.88),
    "Flow on 20 arcs": ("300 near groups of 12", 0.8),
    "Communities are joined": ("a bar", 1),
    "The pass": ("(2000, 2000) in 16 columns, 4.1σ apart", 0.85),
    "Giants are opened": ("topics of one subject", 0.2),
    "Even giants stay": ("a skewed cloud", 1),
    "Only giants are opened": ("subjects with topics", 0.85),
    "Distinct leaves are clusters": ("600 groups of 30", 0.85),
}


def seeds_agree():
    x = topics(30, 1.2, rows=5000)[0]
    fits = [AntClustering(random_state=seed).fit_predict(x) for seed in range(5)]
    return np.mean([adjusted_rand_score(*pair) for pair in combinations(fits, 2)])


def leaves_hold_still():
    """The leaves in a cube's hierarchy, as a share of those with four times the rows."""
    models = [AntClustering().fit(uniform(n, 1, 1, 1, 1)[0]) for n in (20_000, 80_000)]
    return len(models[0].hierarchy()) / len(models[1].hierarchy())


def a_cloud_has_one_level():
    return 1 / AntClustering().fit(CASES["noise, 3000 × 6, draw 0"]()[0]).levels_.shape[1]


MEASURED = {
    "Repeated runs": (seeds_agree, 0.955),
    "Lower resolution on large data": (leaves_hold_still, 0.7),
    "Only clear splits are fine clusters": (a_cloud_has_one_level, 1),
}


@pytest.mark.parametrize("rule", RULES)
def test_the_rule_is_needed(rule):
    if rule in MEASURED:
        measure, least = MEASURED[rule]
    else:
        case, least = NEEDED[rule]

        def measure():
            return min(scores(*CASES[case]()))

    assert measure() >= least
    with without(rule):
        assert measure() < least


def test_none_of_the_many_small_bumps_in_a_large_cloud_is_a_cluster():
    x = np.random.default_rng(1).normal(size=(100_000, 2))
    with pytest.warns(ConvergenceWarning, match="one cluster"):
        assert AntClustering().fit(x).n_clusters_ == 1
