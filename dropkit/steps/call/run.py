"""Compute and store each barcode's score, call and reason."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from dropkit.core.errors import InputError
from dropkit.core.sparse import Array
from dropkit.engine.step import StepOutput
from dropkit.engine.workspace import Workspace
from dropkit.steps import cell_quality
from dropkit.steps import metrics as metrics_step
from dropkit.steps.call import STEP, CallOptions
from dropkit.steps.call.manual_edits import apply_manual_edits, is_for_sample
from dropkit.steps.call.training import TrainedModel, get_trained_model, list_custom_metrics
from dropkit.steps.callers.dispatch import parse_imports, run_named_caller
from dropkit.steps.cells import AUTOMATIC_CALL
from dropkit.steps.droplets.libraries import KINDS_WITHOUT_EMPTY_DROPLETS, get_kind, has_empty_droplets
from dropkit.steps.metrics.run import get_metrics
from dropkit.steps.reason_codes import decode_reasons, encode_reasons, match_reasons
from dropkit.steps.reasons import CELL, DAMAGED, Reason


def list_inputs(workspace: Workspace, options: CallOptions) -> list[Any]:
    adopted_paths = (Path(path) for name, path in parse_imports(options).items() if name in options.adopt)
    return [*list_custom_metrics(workspace.adata, options), *adopted_paths]


def get_own_calls(adata: AnnData) -> Array:
    """Return dropkit's calls, before any adopted caller or manual edit."""
    return adata.obs["dropkick_score"].to_numpy() >= STEP.read_options(adata).score_cutoff


def run_call_on_raw_matrix(workspace: Workspace, options: CallOptions) -> StepOutput:
    if options.uses_droplet_model and not has_empty_droplets(workspace.adata):
        raise InputError(
            f"{KINDS_WITHOUT_EMPTY_DROPLETS[get_kind(workspace.adata)]}: there are no empty droplets to estimate the "
            "ambient RNA from. Cell calling needs the raw matrix with every barcode (raw_feature_bc_matrix from Cell "
            "Ranger, the raw directory from STARsolo). To check these cells as they are, use `dropkit clean` or "
            "dk.check_cells."
        )
    return run_call(workspace, options)


def run_call(workspace: Workspace, options: CallOptions) -> StepOutput:
    adata = workspace.adata
    counts = workspace.get_counts()
    trained = get_trained_model(workspace, options)
    scores, reasons = _score_barcodes(workspace, trained, options)
    own_calls = scores >= options.score_cutoff
    reasons[own_calls != (scores >= 0.5)] = Reason.CUT_OFF.code
    concerns = _list_concerns(adata, trained, options, own_calls)

    votes = [
        own_calls if name == "dropkit" else run_named_caller(workspace, name, options)[0] for name in options.adopt
    ]
    is_cell = np.any(votes, axis=0) if options.combine == "any" else np.all(votes, axis=0)
    reasons[is_cell != own_calls] = Reason.ADOPTED.code
    if (max_mito := cell_quality.STEP.read_options(adata).max_mito) is not None:  # it applies to every caller
        is_dying = is_cell & (get_metrics(workspace).pct_mito > max_mito)
        is_cell[is_dying] = False
        reasons[is_dying] = Reason.DYING.code
        scores[is_dying] = 0

    automatic_calls = is_cell.copy()
    if options.manual and is_for_sample(options.manual, counts.sample_id):
        apply_manual_edits(options.manual, adata.obs_names, is_cell, reasons)
    elif options.manual:
        concerns["pass"] = ["The manual edits were made on another sample, so they were not applied."]

    obs = {
        "is_cell": is_cell,
        "dropkick_score": scores,
        "dropkick_label": pd.Categorical.from_codes(is_cell.astype(np.int8), ["False", "True"]),
        "call_reason": encode_reasons(reasons),
        AUTOMATIC_CALL: automatic_calls,
    }
    record: dict[str, Any] = {
        "labels_from": "expression" if options.uses_droplet_model else "thresholds",
        "concerns": concerns,
    }
    coefficients = np.full(adata.n_vars, np.nan)
    if trained.model is not None:
        path, index = trained.select_point(options.penalty)
        coefficients[counts.columns[trained.model.genes]] = path.coefficients[index]
        model_scores = trained.compute_scores(adata.n_obs, options.penalty)[trained.rows]
        record["model"] = {
            "genes": counts.var.index[trained.model.genes].to_numpy(object),
            "paths": {f"alpha_{path.alpha:g}": vars(path) | {"chosen": path.chosen} for path in trained.model.paths},
            "alpha": path.alpha,
            "used": index,
            "agreement": np.mean((model_scores >= 0.5) == automatic_calls[trained.rows]),
            "training_count": len(trained.rows),
        }
    uns = {"dropkick_thresholds": trained.thresholds, "dropkick_args": _build_dropkick_args(adata, trained, options)}
    return StepOutput(record, obs, {"dropkick_coef": coefficients}, uns=uns)


def _score_barcodes(workspace: Workspace, trained: TrainedModel, options: CallOptions) -> tuple[Array, Array]:
    """Return each barcode's score, and its reason code at a cut-off of 0.5."""
    obs = workspace.adata.obs
    quality_reasons = decode_reasons(obs[cell_quality.QUALITY_CLASS])
    if options.uses_droplet_model:
        return obs[cell_quality.QUALITY_SCORE].to_numpy(np.float64, copy=True), quality_reasons
    eligible_rows = get_metrics(workspace).eligible
    scores = trained.compute_scores(len(obs), options.penalty)
    reasons = np.full(len(obs), Reason.FEW_GENES.code, dtype=np.int8)
    reasons[eligible_rows] = Reason.UNDER_THRESHOLD.code
    reasons[trained.rows] = Reason.MODEL_REJECTED.code
    reasons[scores >= 0.5] = Reason.MODEL_KEPT.code
    if not options.is_published_method:
        is_damaged = match_reasons(quality_reasons, *DAMAGED)
        reasons[is_damaged] = quality_reasons[is_damaged]
        scores[is_damaged] = 0
    return scores, reasons


def _list_concerns(
    adata: AnnData, trained: TrainedModel, options: CallOptions, own_calls: Array
) -> dict[str, list[str]]:
    concerns: dict[str, list[str]] = {"fail": [], "warn": []}
    if trained.model is not None and not trained.model.best_path.converged:
        concerns["warn"].append(f"The gene model did not converge in {options.n_iter:,} sweeps. Raise n_iter.")
    if options.uses_droplet_model:
        return concerns
    is_intact = match_reasons(decode_reasons(adata.obs[cell_quality.QUALITY_CLASS]), *CELL)
    if not has_empty_droplets(adata):
        concerns["fail"].append(
            "There are no empty droplets, but thresholds split these cells in two regardless. Do not use these calls."
        )
    elif (difference_count := np.count_nonzero(own_calls != is_intact)) > 0.1 * is_intact.sum():
        concerns["warn"].append(
            f"These calls disagree with the droplet model on {difference_count:,} barcodes. Try the default method."
        )
    return concerns


def _build_dropkick_args(adata: AnnData, trained: TrainedModel, options: CallOptions) -> dict[str, Any]:
    """Return the options and the path under dropkick's names."""
    metrics_options = metrics_step.STEP.read_options(adata)
    names = ("n_hvgs", "metrics", "thresh_methods", "directions", "alphas", "seed")
    arguments = {name: options.to_dict()[name] for name in names} | {
        "n_ambient": metrics_options.n_ambient,
        "max_iter": options.n_iter,
        "min_genes": metrics_options.min_genes or metrics_step.DROPKICK_MIN_GENES,
    }
    if trained.model is not None:
        path, index = trained.select_point(options.penalty)
        arguments |= {
            "chosen_alpha": path.alpha,
            "chosen_lambda": path.lambdas[index : index + 1],
            "lambda_path": path.lambdas,
            "coef_path": path.coefficients,
            "cv_mean_score": -path.deviance / 2,
            "cv_standard_error": path.standard_error / 2,
        }
    return arguments
