"""Classify the droplet model's cells as intact, dying or debris."""

import numpy as np

from dropkit.core.sparse import Array, hash_rows
from dropkit.engine.step import StepOutput
from dropkit.engine.workspace import Workspace
from dropkit.models.droplets.ambient_profile import Barcodes
from dropkit.models.droplets.constants import FRAGMENT_RATIO
from dropkit.models.metrics import Metrics, compute_complexity
from dropkit.models.quality import Quality, QualityInput, classify_cells
from dropkit.steps import metrics as metrics_step
from dropkit.steps.cell_quality import IS_ATYPICAL, QUALITY_CLASS, QUALITY_SCORE, CellQualityOptions
from dropkit.steps.droplets import COMPONENT, DROPLET_CLASS, DROPLET_SCORE
from dropkit.steps.droplets.libraries import Library, get_kind, list_libraries
from dropkit.steps.metrics.run import get_metrics
from dropkit.steps.reason_codes import decode_reasons, encode_reasons, match_reasons
from dropkit.steps.reasons import CELL, EMPTY, Reason

_WINDOW_RADIUS = 10  # cells on either side, in order of total counts


def run_cell_quality(workspace: Workspace, options: CellQualityOptions) -> StepOutput:
    adata = workspace.adata
    metrics = get_metrics(workspace)
    reasons = decode_reasons(adata.obs[DROPLET_CLASS])
    scores = adata.obs[DROPLET_SCORE].to_numpy(np.float64, copy=True)
    is_atypical = np.zeros(adata.n_obs, dtype=bool)
    are_nuclei = _detect_nuclei(metrics, match_reasons(reasons, *CELL))
    high_mito_reason = Reason.DEBRIS if are_nuclei else Reason.DYING

    for library in list_libraries(workspace):
        rows = library.rows[match_reasons(reasons[library.rows], *CELL)]
        if len(rows) == 0:
            continue
        rows = rows[np.lexsort((hash_rows(workspace.get_counts().matrix, rows), metrics.sizes[rows]))]
        quality = _classify_library(workspace, library, rows, are_nuclei)
        max_mito = 100 * quality.usual_limit if options.max_mito is None else options.max_mito
        is_dying = quality.is_dying if options.max_mito is None else metrics.pct_mito[rows] > max_mito
        reasons[rows[quality.is_debris]] = Reason.DEBRIS.code
        reasons[rows[is_dying]] = high_mito_reason.code
        is_atypical[rows] = quality.is_unusual
        if library.empty_total and is_dying.any():
            scores[rows] = _condition_on_survival(scores[rows], is_dying)
            reasons[rows[(scores[rows] < 0.5) & match_reasons(reasons[rows], *CELL)]] = Reason.AMBIENT.code
        # A dead cell may have too few other genes to match a type, but it is far larger than an empty droplet.
        others = library.rows[~match_reasons(reasons[library.rows], *CELL, Reason.BLANK)]
        min_total = max(10 * library.empty_total, np.median(metrics.totals[rows]) / FRAGMENT_RATIO / 2)
        is_dead = (metrics.totals[others] >= min_total) & (metrics.pct_mito[others] > max(max_mito, 50))
        reasons[others[is_dead]] = high_mito_reason.code

    is_cell = match_reasons(reasons, *CELL)
    estimated_min_genes = int(metrics.n_genes[is_cell].min(initial=metrics_step.DROPKICK_MIN_GENES))
    min_genes = metrics_step.STEP.read_options(adata).min_genes or estimated_min_genes
    reasons[(metrics.n_genes < min_genes) & (is_cell | (reasons == Reason.AMBIENT.code))] = Reason.FEW_GENES.code
    scores[~match_reasons(reasons, *CELL, Reason.AMBIENT, Reason.BACKGROUND)] = 0

    complexity = np.full(adata.n_obs, np.nan, dtype=np.float32)
    if (is_occupied := ~match_reasons(reasons, *EMPTY)).any():
        complexity[is_occupied] = compute_complexity(metrics.sizes[is_occupied], metrics.n_genes[is_occupied])
    nuclear_genes = "" if np.isnan(metrics.pct_nuclear[0]) else "MALAT1 and NEAT1"
    record = {
        "min_genes": min_genes,
        "material": "nuclei" if are_nuclei else "whole cells",
        "nuclear_from": "unspliced counts" if metrics.has_unspliced else nuclear_genes,
    }
    obs = {
        QUALITY_CLASS: encode_reasons(reasons),
        QUALITY_SCORE: scores.astype(np.float32),
        IS_ATYPICAL: is_atypical,
        "complexity": complexity,
    }
    return StepOutput(record, obs)


def _classify_library(workspace: Workspace, library: Library, rows: Array, are_nuclei: bool) -> Quality:
    kind = get_kind(workspace.adata)
    if kind == "cleaned":  # its outliers were removed, and a second pass would remove the next most extreme cells
        no_cells = np.zeros(len(rows), dtype=bool)
        return Quality(no_cells, no_cells, no_cells, 1)
    metrics = get_metrics(workspace)
    barcodes = Barcodes(workspace.get_counts().matrix, rows, metrics.sizes[rows], ~metrics.mito)
    cells = QualityInput(
        barcodes,
        types=workspace.adata.obs[COMPONENT].to_numpy()[rows],
        mito=metrics.totals[rows] - barcodes.sizes,
        nuclear=metrics.nuclear[rows] * (kind != "plate"),  # a sorter puts no cytoplasmic fragments in wells
        n_genes=metrics.n_genes[rows],
        ambient=library.ambient_profile,
    )
    return classify_cells(cells, are_nuclei)


def _condition_on_survival(probabilities: Array, is_dying: Array) -> Array:
    """Update cell probabilities, sorted by total counts, for the local fraction of cells that are not dying.

    The droplet model ignores mitochondrial RNA. Where nearly all cells of some total are dying, a barcode of that
    total without excess mitochondrial RNA is less likely to be a cell.
    """
    window = np.r_[np.ones(_WINDOW_RADIUS), 0, np.ones(_WINDOW_RADIUS)]
    living_counts = np.convolve(probabilities * ~is_dying, window)[_WINDOW_RADIUS:-_WINDOW_RADIUS]
    cell_counts = np.convolve(probabilities, window)[_WINDOW_RADIUS:-_WINDOW_RADIUS]
    living_fraction = (living_counts + 0.2) / (cell_counts + 0.2)
    return probabilities * living_fraction / (probabilities * living_fraction + 1 - probabilities)


def _detect_nuclei(metrics: Metrics, is_cell: Array) -> bool:
    """Nuclei have mostly unspliced RNA, and almost no ribosomal protein or mitochondrial RNA."""
    if not is_cell.any():
        return False

    def compute_median(values: Array) -> float:
        return float(np.quantile(values[is_cell], 0.5, weights=metrics.n_genes[is_cell], method="inverted_cdf"))

    if metrics.has_unspliced:
        return compute_median(metrics.pct_nuclear) > 50
    lacks_ribosomal_rna = not compute_median(metrics.pct_ribo) >= 4
    return lacks_ribosomal_rna and (
        compute_median(metrics.pct_mito) < 2 or compute_median(100 * metrics.nuclear / (metrics.sizes + 1)) > 8
    )
