"""Scores against a known answer: for calls, clusters, differential genes and bulk expression."""

from typing import Any

import numpy as np
import pandas as pd

from dropkit.core.errors import InputError
from dropkit.core.linalg import correlate_rows
from dropkit.core.validate import as_csr
from dropkit.models.differential import log_normalize


def call_errors(called: Any, truth: Any, score: Any = None) -> dict[str, float]:
    """Missed and false calls, their rates, and the area under the ROC curve of the score (or of the calls)."""
    from sklearn.metrics import roc_auc_score

    called, truth = np.asarray(called, dtype=bool), np.asarray(truth, dtype=bool)
    missed, false = int((truth & ~called).sum()), int((called & ~truth).sum())
    has_both_classes = 0 < truth.sum() < len(truth)
    return {
        "missed": missed,
        "false": false,
        "sensitivity": 1 - missed / truth.sum() if truth.any() else np.nan,
        "specificity": 1 - false / (~truth).sum() if not truth.all() else np.nan,
        "false_share": false / max(called.sum(), 1),
        "auroc": roc_auc_score(truth, called if score is None else score) if has_both_classes else np.nan,
    }


def score_partition(clusters: Any, truth: Any) -> dict[str, float]:
    """Adjusted Rand index, Jaccard index of pairs, normalised mutual information and purity."""
    from sklearn import metrics

    pairs = metrics.pair_confusion_matrix(truth, clusters)
    return {
        "adjusted_rand": metrics.adjusted_rand_score(truth, clusters),
        "jaccard": pairs[1, 1] / max(pairs.sum() - pairs[0, 0], 1),
        "mutual_information": metrics.normalized_mutual_info_score(truth, clusters),
        "purity": metrics.cluster.contingency_matrix(truth, clusters).max(axis=0).sum() / len(truth),
    }


def clustering_scores(counts: Any, truth: Any, k: int, *, normalise: bool = True, seed: int = 0) -> dict[str, float]:
    """Four scores against the truth, for k-means on two principal components of the log counts.

    They are the adjusted Rand index, the Jaccard index of pairs, normalised mutual information and purity.
    `normalise` scales the cells to one total first.
    """
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA

    values = log_normalize(counts) if normalise else as_csr(counts).astype(float).log1p()
    # Exact components: a randomised fit misses those that barely stand above the noise.
    points = PCA(2, svd_solver="arpack", random_state=seed).fit_transform(values)
    return score_partition(KMeans(k, n_init=20, random_state=seed).fit_predict(points), np.asarray(truth))


def precision_recall(p_values: Any, truth: Any, called: Any) -> dict[str, float]:
    """For differential genes: the area under the precision-recall curve, the overlap of the top genes with as many
    true ones, and the precision, recall and F score of the called genes."""
    from sklearn.metrics import average_precision_score, precision_recall_fscore_support

    p_values, truth = np.asarray(p_values), np.asarray(truth, dtype=bool)
    precision, recall, f_score, _ = precision_recall_fscore_support(truth, called, average="binary", zero_division=0)
    return {
        "area": average_precision_score(truth, -p_values),
        "top_overlap": truth[np.argsort(p_values, kind="stable")[: truth.sum()]].mean(),
        "precision": precision,
        "recall": recall,
        "f_score": f_score,
    }


def cell_correlations(counts: Any, groups: Any) -> dict[str, float]:
    """The mean correlation, on the log scale, of two cells "within" a group, and of two cells "between" groups."""
    values, groups = np.log10(as_csr(counts).toarray() + 1.0), np.asarray(groups)
    correlations, same = correlate_rows(values, values), groups[:, None] == groups
    return {"within": correlations[np.triu(same, 1)].mean(), "between": correlations[~same].mean()}


def bulk_agreement(counts: Any, genes: pd.Index, groups: Any, bulk: pd.DataFrame) -> pd.Series:
    """Each group's mean correlation, on the log scale, of its cells with its column of a genes x groups bulk table."""
    shared, groups = np.flatnonzero(genes.isin(bulk.index)), np.asarray(groups)
    names = [name for name in bulk.columns if (groups == name).any()]
    if len(shared) < 3 or not names:
        raise InputError("The bulk table needs the cells' genes as its rows, and their groups as its columns.")
    matrix, reference = as_csr(counts)[:, shared], np.log10(bulk.loc[genes[shared]] + 1)

    def compute_agreement(name: Any) -> float:
        return correlate_rows(np.log10(matrix[groups == name].toarray() + 1), reference[[name]].to_numpy().T).mean()

    return pd.Series({name: compute_agreement(name) for name in names})
