"""How the summary and the report name a run's metrics, in the order shown."""

METRIC_NAMES = {
    "silhouette": "Silhouette",
    "davies_bouldin": "Davies-Bouldin",
    "dunn": "Dunn",
    "spread": "Spread",
    "f_measure": "F-measure",
    "ari": "ARI",
    "nmi": "NMI",
    "bcubed_f": "BCubed F",
    "bcubed_precision": "BCubed precision",
    "bcubed_recall": "BCubed recall",
}
