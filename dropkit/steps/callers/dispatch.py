"""Run one built-in caller, or match one imported set of calls, by name."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData

from dropkit.core.counts import Counts
from dropkit.core.errors import InputError, format_names
from dropkit.core.genes import find_gene_sets
from dropkit.core.records import list_records
from dropkit.core.sparse import Array, invert_nonzero, sum_rows
from dropkit.engine.provenance import hash_values
from dropkit.engine.workspace import Workspace
from dropkit.io.imported_calls import read_called_barcodes
from dropkit.models.callers import cellranger, emptydrops, knee
from dropkit.steps import cell_quality, metrics
from dropkit.steps.callers import CALLERS, CallerOptions
from dropkit.steps.droplets.libraries import KINDS_WITHOUT_EMPTY_DROPLETS
from dropkit.steps.droplets.run import get_droplet_output

type Call = tuple[Array, str]  # the mask of cells, and a note on how it was obtained
_DEFAULT_EXPECTED_CELLS = 3000  # in Cell Ranger 2 and 3
_DEFAULT_MAX_MITO = 40  # percent, as in the dropkick paper
_CHEMISTRIES = {"gem_x": r"3' v4|5'.* v3|GEM-X", "lt": r"\bLT\b"}  # patterns of Cell Ranger's descriptions


@dataclass(frozen=True)
class MitoFilter:
    """The options of other steps that the bivariate caller uses."""

    mito_genes: tuple[str, ...]
    max_mito: float | None

    @classmethod
    def from_stored_options(cls, adata: AnnData) -> Self:
        return cls(metrics.STEP.read_options(adata).mito_genes, cell_quality.STEP.read_options(adata).max_mito)


def _run_cellranger(counts: Counts, options: CallerOptions, _: MitoFilter) -> Call:
    chip = options.chip or "next_gem"
    return cellranger.call_current_version(
        counts.matrix, options.expected_cells, chip, options.probe_barcodes, options.n_simulations, options.seed
    )


def _run_cellranger2(counts: Counts, options: CallerOptions, _: MitoFilter) -> Call:
    expected = options.expected_cells or _DEFAULT_EXPECTED_CELLS
    return cellranger.call_version2(counts.totals, expected), f"{expected:,} cells expected"


def _run_cellranger3(counts: Counts, options: CallerOptions, _: MitoFilter) -> Call:
    expected = options.expected_cells or _DEFAULT_EXPECTED_CELLS
    return cellranger.call_version3(counts.matrix, expected, options.n_simulations, options.seed)


def _run_knee(counts: Counts, options: CallerOptions, _: MitoFilter) -> Call:
    points = knee.find_knee_points(counts.totals, options.lower, options.knee_bounds)
    note = f"cut at the {options.knee_point}; knee {points.knee:,.0f}, inflection {points.inflection:,.0f} counts"
    return counts.totals >= getattr(points, options.knee_point), note


def _run_emptydrops(counts: Counts, options: CallerOptions, _: MitoFilter) -> Call:
    retain = options.retain
    if retain is None:
        retain = knee.find_knee_points(np.rint(counts.totals), options.lower, options.knee_bounds).knee
    test = emptydrops.run_emptydrops(
        counts.matrix,
        lower=options.lower,
        retain=retain,
        alpha=np.inf if options.emptydrops_alpha is None else options.emptydrops_alpha or None,
        n_simulations=options.n_simulations,
        seed=options.seed,
    )
    is_cell = test.fdr <= options.fdr
    tested_count = (is_cell & ~test.retained).sum()
    note = f"{test.retained.sum():,} retained from {retain:,.0f} counts, {tested_count:,} by the test"
    if limited_count := np.count_nonzero(~is_cell & (test.p_value < 1.5 / (options.n_simulations + 1))):
        note += f"; {limited_count:,} more might pass with more n_simulations"
    return is_cell, note


def _run_bivariate(counts: Counts, options: CallerOptions, mito_filter: MitoFilter) -> Call:
    if not (is_mito := find_gene_sets(counts.var, mito_filter.mito_genes)["mito"]).any():
        raise InputError("No mitochondrial genes were found. Name them in mito_genes.")
    min_counts = options.min_counts
    if min_counts is None:
        min_counts = knee.find_knee_points(counts.totals, options.lower, options.knee_bounds).inflection
    max_mito = _DEFAULT_MAX_MITO if mito_filter.max_mito is None else mito_filter.max_mito
    pct_mito = (100 * sum_rows(counts.matrix[:, is_mito]) * invert_nonzero(counts.totals)).astype(np.float32)
    note = f"at least {min_counts:,.0f} counts and under {max_mito:g}% mitochondrial"
    return (counts.totals >= min_counts) & (pct_mito < max_mito), note


_BUILT_IN: dict[str, Callable[[Counts, CallerOptions, MitoFilter], Call]] = dict(
    zip(CALLERS, (_run_cellranger, _run_cellranger2, _run_cellranger3, _run_knee, _run_emptydrops, _run_bivariate))
)


def parse_imports(options: CallerOptions) -> dict[str, str]:
    """Return the path of each import, by name."""
    paths: dict[str, str] = {}
    for entry in options.imports:
        name, _, path = entry.partition("=")
        if not (re.fullmatch(r"[\w.+ -]+", name) and path) or name in ("dropkit", *paths):
            raise InputError(f"Write the import {entry!r} as NAME=PATH, with a plain name that no other import has.")
        paths[name] = str(Path(path).expanduser())
    return paths


def _match_barcodes(barcodes: pd.Index, called: pd.Index, source: str) -> Call:
    """Return which `barcodes` are in `called`. The suffix -1 is ignored if only one side has it."""
    is_cell = barcodes.isin(called)
    if not is_cell.any():
        is_cell = barcodes.str.removesuffix("-1").isin(called.str.removesuffix("-1"))
    if not is_cell.any():
        raise InputError(
            f"No barcode of {source} ({format_names(called, 2)}) is in the matrix ({format_names(barcodes[:2])}). "
            "Check that both come from the same sample."
        )
    return is_cell, f"{is_cell.sum():,} of the file's {called.nunique():,} names matched"


def _import_calls(workspace: Workspace, path: str, fdr: float) -> Call:
    is_cell, note = _match_barcodes(workspace.adata.obs_names, read_called_barcodes(path, fdr), path)
    names_all = is_cell[workspace.get_counts().totals > 0].all()
    if names_all and get_droplet_output(workspace).record["kind"] not in KINDS_WITHOUT_EMPTY_DROPLETS:
        raise InputError(
            f"{path} names every barcode, the empty droplets too, and marks none as a cell. Give the filtered matrix, "
            "a list of the cells, or a table with a column is_cell."
        )
    return is_cell, note


def run_named_caller(
    workspace: Workspace, name: str, options: CallerOptions, mito_filter: MitoFilter | None = None
) -> Call:
    paths = parse_imports(options)
    if name in paths:
        key = workspace.get_fingerprint(), hash_values(Path(paths[name])), options.fdr
        return workspace.get_cached(f"import {name}", key, lambda: _import_calls(workspace, paths[name], options.fdr))
    if name not in _BUILT_IN:
        raise InputError(
            f"There is no caller {name!r}. Choose from {format_names([*CALLERS, *paths], 20)}, or import it."
        )
    options = CallerOptions.from_values(vars(options))
    if options.chip is None:
        chemistry = str(list_records(workspace.adata).get("input", {}).get("chemistry", ""))
        chip = next((chip for chip, pattern in _CHEMISTRIES.items() if re.search(pattern, chemistry)), None)
        options = replace(options, chip=chip)
    arguments = options, mito_filter or MitoFilter.from_stored_options(workspace.adata)
    return workspace.get_cached(
        f"caller {name}",
        (workspace.get_fingerprint(), *arguments),
        lambda: _BUILT_IN[name](workspace.get_counts(), *arguments),
    )
