"""Impute the cells, and store the two layers and the validation results."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dropkit.core.counts import get_cell_mask, get_source_matrix
from dropkit.core.errors import InputError, format_names
from dropkit.core.genes import find_genes
from dropkit.core.sparse import Array
from dropkit.engine.step import StepOutput
from dropkit.engine.workspace import Workspace
from dropkit.steps.droplets.run import reject_raw_matrix
from dropkit.steps.impute import ImputeOptions
from dropkit.steps.impute.denoised import expand_cell_model
from dropkit.steps.impute.inputs import locate_cells, read_cell_labels, read_gene_lengths, reject_imputed_input
from dropkit.steps.impute.layers import build_layers
from dropkit.steps.impute.layout import compute_missing_layout
from dropkit.steps.impute.plan import plan_imputation
from dropkit.steps.metrics.genes import resolve_gene

GIVEN_LABELS = "imputation_labels"  # obs columns: labels passed as an object, ...
FILE_LABELS = "imputation_file_labels"  # and labels read from a file, kept so that figures can be coloured by them


def list_inputs(workspace: Workspace, options: ImputeOptions) -> list[Any]:
    adata = workspace.adata
    sources = ((options.labels, adata.obs), (options.gene_lengths, adata.var))
    return [adata.obs.get("is_cell"), *(frame.get(name, Path(name).expanduser()) for name, frame in sources if name)]


def run_impute(workspace: Workspace, options: ImputeOptions) -> StepOutput:
    adata = workspace.adata
    counts = workspace.get_counts(allow_normalised=options.gene_lengths is not None)
    reject_imputed_input(adata, counts.matrix)
    if options.gene_lengths is None:
        reject_raw_matrix(workspace)
    if len(rows := np.flatnonzero(get_cell_mask(adata))) == 0:
        raise InputError("There are no cells to impute. The verdict gives the cause.")
    matrix = counts.matrix if len(rows) == adata.n_obs else counts.matrix[rows]
    labels = (
        None if options.labels is None else read_cell_labels(options.labels, adata.obs, rows, options.labels_column)
    )
    lengths = None if options.gene_lengths is None else read_gene_lengths(options.gene_lengths, counts.var)
    is_requested = find_genes(counts.var, options.genes) if options.genes else np.ones(len(counts.var), dtype=bool)

    for gene in options.gene_pair:
        resolve_gene(adata, gene)
    locate_cells(adata, options.cell_pair)

    plan = plan_imputation(matrix, options, None if labels is None else pd.factorize(labels)[0], lengths)
    imputer = plan.imputer
    gene_statuses = np.where(is_requested, imputer.gene_skip_reasons, "were not requested")
    genes = np.flatnonzero(gene_statuses == "")
    source = get_source_matrix(adata, options.layer)
    values, is_changed, change_counts = build_layers(
        imputer, source, rows, genes, counts.columns[genes], workspace.spill_directory
    )
    gene_statuses[genes] = np.where(change_counts > 0, "imputed", "have no zero that is a dropout")

    skipped_cells = pd.Series(imputer.cell_skip_reasons, adata.obs_names[rows]).loc[lambda reasons: reasons != ""]
    messages = []
    if change_counts.any():
        messages += _describe_genes(counts.var.index, gene_statuses, genes[np.argsort(-change_counts, kind="stable")])
    if change_counts.any() or plan.method == "none":
        messages += plan.messages
    elif not options.genes:
        messages.append("No zero was a likely dropout.")
    unchanged = pd.Series(gene_statuses, counts.var.index)[is_requested & (gene_statuses != "imputed")]
    for status, names in unchanged.groupby(unchanged) if options.genes else ():
        messages.append(
            f"Requested genes that {status}: {format_names(names.index)}. dk.get_denoised_expression smooths any gene."
        )
    for reason, cells in skipped_cells.groupby(skipped_cells):
        messages.append(f"Not imputed, as each {reason}: {format_names(cells.index)}.")
    cell_model = plan.cell_model
    record = {
        "reads_per_molecule": cell_model.reads_per_molecule,
        "method": plan.method,
        "data": "umi" if plan.umi else "reads",
        "scale": "counts" if options.gene_lengths is None else "tpm",
        "n_changed": int(change_counts.sum()),
        "n_entries": len(rows) * int(is_requested.sum()),
        "messages": messages,
        "checks": plan.checks,
        "skipped_cells": skipped_cells.index.to_numpy(object),
    }
    obs = {}
    if labels is not None and options.labels not in adata.obs:
        obs[FILE_LABELS] = pd.Categorical(labels.reindex(adata.obs_names))
    statuses = pd.Categorical(counts.expand_to_var(gene_statuses, adata.n_vars, "are not gene expression"))
    layers = {"imputed": values, "dropout": is_changed}
    obsm, obsp = expand_cell_model(cell_model, rows, adata.n_obs)
    obsm |= compute_missing_layout(adata, cell_model, rows, options.seed)
    return StepOutput(record | imputer.diagnostics, obs, {"imputation": statuses}, layers, obsm, obsp)


def _describe_genes(names: pd.Index, statuses: Array, genes_by_changes: Array) -> list[str]:
    status_counts = pd.Series(statuses).value_counts()
    imputed = names[genes_by_changes[: status_counts["imputed"]]]
    messages = [f"{len(imputed):,} genes were imputed, most often {format_names(imputed[:8], 8)}."]
    if unchanged := [f"{count:,} that {status}" for status, count in status_counts.drop("imputed").items()]:
        messages.append(f"Genes left as observed: {'; '.join(unchanged)}. var['imputation'] has each gene's status.")
    return messages
