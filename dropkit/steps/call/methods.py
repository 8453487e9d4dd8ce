"""The Methods sentences on cell calling."""

from anndata import AnnData

from dropkit.steps import cell_quality
from dropkit.steps.call import STEP
from dropkit.steps.callers.dispatch import parse_imports
from dropkit.steps.droplets.libraries import get_kind, has_empty_droplets
from dropkit.steps.reasons import Reason

CALLER_DESCRIPTIONS = {
    "dropkit": "dropkit",
    "cellranger": "the method of Cell Ranger 8",
    "cellranger2": "the method of Cell Ranger 2",
    "cellranger3": "the method of Cell Ranger 3",
    "knee": "a cut on the barcode rank curve",
    "emptydrops": "EmptyDrops (Lun et al. 2019)",
    "bivariate": "cuts on total counts and mitochondrial fraction",
}


def describe_methods(adata: AnnData) -> str:
    record = STEP.read_record(adata)
    options = STEP.read_options(adata)
    predates_droplet_model = record["version"] == "0.1.0"
    sentences = []
    if record["labels_from"] == "thresholds":
        sentences.append(
            "Cells were called by the dropkick method (Heiser et al. 2021): a logistic model of the genes, trained on "
            f"thresholds on {' and '.join(options.metrics)}, with a score of at least {options.score_cutoff:g}."
        )
    elif predates_droplet_model:
        sentences.append(
            "Cells were called by dropkick's gene model (Heiser et al. 2021), with labels from expression."
        )
    elif has_empty_droplets(adata):
        sentences.append(
            "Cells were separated from empty droplets by a mixture model of each barcode's total counts and "
            f"expression, at a probability of at least {options.score_cutoff:g}. The quality metrics and the gene "
            "model that describes the calls follow dropkick (Heiser et al. 2021)."
        )
    if not (options.is_published_method or predates_droplet_model or get_kind(adata) == "cleaned"):
        max_mito = cell_quality.STEP.read_options(adata).max_mito
        limit = "" if max_mito is None else f", with a limit of {max_mito:g}% mitochondrial counts"
        sentences.append(f"Each cell's quality was compared with the healthy cells of its type{limit}.")
    if options.adopt != ("dropkit",):
        descriptions = CALLER_DESCRIPTIONS | {name: f"the imported calls of {name}" for name in parse_imports(options)}
        callers = (" or " if options.combine == "any" else " and ").join(descriptions[name] for name in options.adopt)
        sentences.append(f"The barcodes finally taken as cells were those kept by {callers}.")
    reasons, is_cell = adata.obs["call_reason"], adata.obs["is_cell"].astype(bool)
    kept_count = ((reasons == Reason.MANUALLY_KEPT.value) & is_cell).sum()
    dropped_count = ((reasons == Reason.MANUALLY_DROPPED.value) & ~is_cell).sum()
    if kept_count or dropped_count:
        sentences.append(f"By manual selection, {kept_count:,} barcodes were kept and {dropped_count:,} were dropped.")
    return " ".join(sentences)
