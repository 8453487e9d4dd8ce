"""Compare callers, and score what imputation did against a reference."""

from dropkit.comparison.imputers import impute_each
from dropkit.comparison.patterns import time_patterns
from dropkit.comparison.scores import (
    bulk_agreement,
    call_errors,
    cell_correlations,
    clustering_scores,
    precision_recall,
)
from dropkit.models.cnmf import consensus_nmf
from dropkit.models.differential import differential_genes
from dropkit.models.unifrac import unifrac

__all__ = [
    "bulk_agreement",
    "call_errors",
    "cell_correlations",
    "clustering_scores",
    "consensus_nmf",
    "differential_genes",
    "impute_each",
    "precision_recall",
    "time_patterns",
    "unifrac",
]
