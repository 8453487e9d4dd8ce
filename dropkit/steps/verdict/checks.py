"""The checks behind the verdict.

Checks of the sample use the models' classes, so that no option or edit can clear them. Checks of the result use the
kept cells.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from dropkit.engine.workspace import Workspace
from dropkit.steps import cell_quality, droplets
from dropkit.steps import metrics as metrics_step
from dropkit.steps.droplets.libraries import KINDS_WITHOUT_EMPTY_DROPLETS, get_kind, has_empty_droplets, list_libraries
from dropkit.steps.metrics.run import get_metrics
from dropkit.steps.reason_codes import decode_reasons, match_reasons
from dropkit.steps.reasons import CELL, DAMAGED, EMPTY, Reason
from dropkit.steps.verdict.classify import Classification


def explain_failure(workspace: Workspace, classification: Classification) -> str:
    """Return why the sample has no usable cells, or "" if it has some."""
    adata = workspace.adata
    metrics = get_metrics(workspace)
    reasons = decode_reasons(adata.obs[cell_quality.QUALITY_CLASS])
    if intact_count := match_reasons(reasons, *CELL).sum():
        message = f"No barcode is kept, though {intact_count:,} look like cells. Relax the options that you set."
        return "" if classification.is_kept.any() else message
    if dying_count := (reasons == Reason.DYING.code).sum():
        return f"No living cells were found, but {dying_count:,} dying ones. Check viability, and any max_mito."
    max_genes = metrics.n_genes.max()
    min_genes = metrics_step.STEP.read_options(adata).min_genes
    if min_genes and (adata.obs[droplets.DROPLET_SCORE] >= 0.5).any():
        return f"No cell reaches min_genes = {min_genes:,}; the maximum is {max_genes:,} genes. Lower it, or omit it."
    if metrics.totals.max() < 100:
        return (
            f"No cells were found in this very shallow matrix: no barcode has over {max_genes:,} genes. Check the "
            "sequencing depth, the chemistry and the reference."
        )
    if get_kind(adata) != "raw":
        return "No cells were found, and this matrix lacks its smallest barcodes. Give the uncut matrix."
    return (
        "No cells were found: barcodes of all total counts have the same ambient profile. This indicates a clog, a "
        "wetting failure or lysed cells. Check the emulsion, and repeat the sample."
    )


def list_warnings(
    workspace: Workspace, classification: Classification, statistics: Mapping[str, float]
) -> Iterator[str]:
    adata = workspace.adata
    metrics = get_metrics(workspace)
    reasons = decode_reasons(adata.obs[cell_quality.QUALITY_CLASS])
    is_intact = match_reasons(reasons, *CELL)
    is_kept = classification.is_kept
    intact_count, kept_count = is_intact.sum(), is_kept.sum()
    expected_errors = droplets.STEP.read_record(adata)["expected_errors"]

    is_damaged_and_kept = is_kept & match_reasons(reasons, *DAMAGED)
    if is_damaged_and_kept.sum() > 0.01 * kept_count:
        mito = f", at a median of {np.median(metrics.pct_mito[is_damaged_and_kept]):.0f}% mitochondrial"
        yield (
            f"Damaged cells kept: {is_damaged_and_kept.sum():,} of the {kept_count:,} kept cells are dying, debris or "
            f"blank{mito * bool(metrics.mito.any())}. Set max_mito, or use the default calls."
        )
    if get_kind(adata) == "cut":
        yield (
            f"Cut matrix: there is no barcode under {metrics.totals[metrics.totals > 0].min():,.0f} counts, so few "
            "empty droplets are left to estimate the ambient RNA from. Give the uncut matrix if there is one."
        )
    if (reasons == Reason.LARGE.code).sum() > intact_count / 2 and expected_errors > 0.002 * intact_count:
        yield (
            "Weak separation: most cells differ from the ambient RNA only in total counts and dispersion, as in a "
            "sorted sample. Check the cut in the rank plot."
        )
    is_large = metrics.sizes > np.median(metrics.sizes[is_intact]) / 2
    large_count = np.count_nonzero(match_reasons(reasons, *EMPTY) & ~classification.is_cell & is_large)
    if large_count > max(0.05 * intact_count, 10):
        yield (
            f"Weak separation: {large_count:,} barcodes are about as large as cells but have the ambient profile, and "
            "were not called. Some may be cells: inspect them with dropkit compare."
        )
    if expected_errors > 0.015 * intact_count and has_empty_droplets(adata):
        yield f"Many uncertain barcodes: about {expected_errors:,.0f} calls are expected to be wrong. See the scores."
    if (pct_ambient := statistics.get("pct_ambient", 0)) > 15:
        yield (
            f"High ambient fraction: an empty droplet holds {pct_ambient:.0f}% as much RNA as the median cell. Use the "
            "corrected counts of `dropkit clean` for markers."
        )
    if kept_count < 100 and get_kind(adata) != "plate":
        yield f"Few cells: only {kept_count:,}. Compare this with the number loaded."
    if names := [library.name for library in list_libraries(workspace) if not is_kept[library.rows].any()]:
        yield f"No cells were found in the libraries {', '.join(names[:10])}."
    if (dying_count := (reasons == Reason.DYING.code).sum()) > 0.15 * (intact_count + dying_count):
        yield (
            f"Many dying cells: {dying_count / (intact_count + dying_count):.0%} of the cells have too much "
            "mitochondrial RNA. Check the viability of the suspension."
        )
    if (debris_count := (reasons == Reason.DEBRIS.code).sum()) > 0.3 * intact_count:
        yield f"Much debris: {debris_count / intact_count:.1f} barcodes of debris per cell. Wash the suspension more."
    if statistics["median_genes"] < min(200, len(metrics.mito) / 10):
        yield f"Shallow cells: the median cell has {statistics['median_genes']:.0f} genes. Consider deeper sequencing."


def list_notes(workspace: Workspace, classification: Classification) -> Iterator[str]:
    adata = workspace.adata
    kind = get_kind(adata)
    if kind == "cleaned":
        yield f"{KINDS_WITHOUT_EMPTY_DROPLETS[kind]}, so its counts were kept. To start again, give layer='counts'."
    elif not has_empty_droplets(adata):
        yield f"{KINDS_WITHOUT_EMPTY_DROPLETS[kind]}, so there were no empty droplets. Each cell's quality was checked."
    if len(libraries := list_libraries(workspace)) > 1:
        descriptions = "; ".join(
            f"{library.name}: {classification.is_cell[library.rows].sum():,} cells"
            + (f", empty droplets of {library.empty_total:,.0f} counts" if library.empty_total else "")
            for library in libraries[:16]
        )
        yield f"The barcodes come from {len(libraries)} libraries, which were fitted separately. {descriptions}."
    if cell_quality.STEP.read_record(adata)["material"] == "nuclei":
        yield "These look like nuclei, so barcodes high in mitochondrial RNA count as cytoplasmic debris."
    if not get_metrics(workspace).mito.any():
        yield "No mitochondrial genes were found, so dying cells are not detected. Name them in mito_genes."
