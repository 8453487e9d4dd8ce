"""Train dropkick's gene model, and score every barcode."""

from dataclasses import dataclass

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix
from scipy.special import expit

from dropkit.core.sparse import Array
from dropkit.engine.provenance import hash_values
from dropkit.engine.workspace import Workspace
from dropkit.models.gene_model.features import FeatureSpace
from dropkit.models.gene_model.fit import N_FOLDS, GeneModel, assign_shuffled_folds, fit_model
from dropkit.models.gene_model.path import Path
from dropkit.steps import cell_quality
from dropkit.steps.call import METRICS, CallOptions
from dropkit.steps.call.thresholds import find_thresholds, label_by_thresholds
from dropkit.steps.droplets.libraries import has_empty_droplets
from dropkit.steps.metrics.run import get_metrics
from dropkit.steps.reason_codes import decode_reasons, match_reasons
from dropkit.steps.reasons import CELL, Reason

_MAX_PER_CLASS = 600  # training barcodes of the default method; more barely change the model
_TRAINING_OPTIONS = ("thresh_methods", "metrics", "directions", "thresholds", "n_hvgs", "alphas", "n_iter", "seed")


@dataclass(frozen=True)
class TrainedModel:
    """A gene model that can score at any lambda of its paths without a refit."""

    thresholds: dict[str, dict]
    rows: Array  # the training barcodes
    model: GeneModel | None  # None if there are too few cells or empty droplets
    features: csr_matrix | None
    scored_rows: Array  # the rows of `features`

    def select_point(self, penalty: float | None) -> tuple[Path, int]:
        """Return the best path, and its index nearest to `penalty` or, by default, chosen by cross-validation."""
        assert self.model is not None
        path = self.model.best_path
        return path, path.chosen if penalty is None else int(np.abs(np.log(path.lambdas / penalty)).argmin())

    def compute_scores(self, barcode_count: int, penalty: float | None) -> Array:
        """Return the gene model's probability for the training barcodes, and 0 for the others."""
        path, index = self.select_point(penalty)
        scores = np.zeros(barcode_count)
        scores[self.scored_rows] = expit(self.features @ path.coefficients[index] + path.intercepts[index])
        return scores * np.isin(np.arange(barcode_count), self.rows)


def list_custom_metrics(adata: AnnData, options: CallOptions) -> list:
    return [adata.obs.get(name) for name in options.metrics if name not in METRICS]


def get_trained_model(workspace: Workspace, options: CallOptions) -> TrainedModel:
    """Return the cached model. The cut-off, lambda, adopted callers and manual edits need no refit."""
    quality_key = cell_quality.STEP.read_record(workspace.adata)["key"]
    settings = [getattr(options, name) for name in _TRAINING_OPTIONS]
    key = quality_key, settings, hash_values(*list_custom_metrics(workspace.adata, options))
    train = _train_on_droplet_model if options.uses_droplet_model else _train_on_thresholds
    return workspace.get_cached("gene model", key, lambda: train(workspace, options))


def _build_feature_space(workspace: Workspace, rows: Array, options: CallOptions) -> FeatureSpace:
    """The paper scales counts to the median barcode, an empty droplet, where arcsinh is nearly linear and no
    hyperplane separates cells from their own mean. The default scales to the median cell."""
    counts = workspace.get_counts()
    is_cell = match_reasons(decode_reasons(workspace.adata.obs[cell_quality.QUALITY_CLASS]), *CELL)
    reference = is_cell if is_cell.any() and not options.is_published_method else rows
    target_total = float(np.median(counts.totals[reference]))
    return workspace.get_cached(
        "feature space",
        (workspace.get_fingerprint(), hash_values(rows), options.n_hvgs, target_total),
        lambda: FeatureSpace.build(counts.matrix, counts.totals, rows, options.n_hvgs, target_total),
    )


def _fit_gene_model(
    space: FeatureSpace, rows: Array, labels: Array, folds: Array, options: CallOptions
) -> tuple[GeneModel, csr_matrix]:
    return fit_model(space, rows, labels, folds, n_hvgs=options.n_hvgs, alphas=options.alphas, n_iter=options.n_iter)


def _train_on_thresholds(workspace: Workspace, options: CallOptions) -> TrainedModel:
    metrics = get_metrics(workspace)
    columns = dict(workspace.adata.obs.items()) | metrics.to_columns()
    rows, labels, thresholds = label_by_thresholds(columns, metrics.eligible, options)
    space = _build_feature_space(workspace, metrics.eligible, options)
    folds = assign_shuffled_folds(labels, options.seed)
    return TrainedModel(thresholds, rows, *_fit_gene_model(space, rows, labels, folds, options), metrics.eligible)


def _train_on_droplet_model(workspace: Workspace, options: CallOptions) -> TrainedModel:
    metrics = get_metrics(workspace)
    reasons = decode_reasons(workspace.adata.obs[cell_quality.QUALITY_CLASS])
    rows, labels, folds = _sample_training_set(reasons, metrics.totals)
    model, features = None, None
    if min(labels.sum(), (~labels).sum()) >= 2 * N_FOLDS:
        model, features = _fit_gene_model(_build_feature_space(workspace, rows, options), rows, labels, folds, options)
    # The report compares the calls with the paper's thresholds.
    thresholds = {}
    values = np.arcsinh(metrics.n_genes[metrics.eligible])
    if len(np.unique(values.round(1))) >= 4 and has_empty_droplets(workspace.adata):
        thresholds[METRICS[0]] = {"thresh": find_thresholds(values, "multiotsu", METRICS[0]), "direction": "above"}
    return TrainedModel(thresholds, rows, model, features, rows)


def _sample_training_set(reasons: Array, total_counts: Array) -> tuple[Array, Array, Array]:
    """Return sorted rows, labels and folds. Folds are assigned round-robin in order of total counts."""

    def sort_descending(mask: Array) -> Array:
        rows = np.flatnonzero(mask)
        return rows[np.argsort(-total_counts[rows], kind="stable")]

    is_empty = reasons == Reason.AMBIENT.code
    if is_empty.sum() < 2 * N_FOLDS:  # a run with little ambient RNA, whose empty droplets are all under min_genes
        is_empty = match_reasons(reasons, Reason.AMBIENT, Reason.FEW_GENES) & (total_counts > 0)
    cells = sort_descending(match_reasons(reasons, *CELL))
    cells = cells[:: len(cells) // _MAX_PER_CLASS + 1]
    empty_droplets = sort_descending(is_empty)
    # The largest empty droplets are the hardest negatives, so they make up half of that class.
    half = _MAX_PER_CLASS // 2
    rows = np.concatenate([cells, empty_droplets[:half], empty_droplets[half :: len(empty_droplets) // half + 1]])
    order = np.argsort(rows)
    return rows[order], order < len(cells), order % N_FOLDS
