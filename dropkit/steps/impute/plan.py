"""Pick a method, fit it and check it."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from dropkit.core.errors import InputError
from dropkit.core.parallel import map_parallel
from dropkit.core.sparse import Array
from dropkit.models.imputers.checks import Validation, is_umi, list_false_positives, measure_shuffled_correlation
from dropkit.models.imputers.denoiser import CellModel, Denoiser, fit_cell_model
from dropkit.models.imputers.imputer import Imputer, Settings, Unchanged
from dropkit.models.imputers.lasso import Lasso
from dropkit.models.imputers.magic import Magic
from dropkit.models.imputers.posterior import Posterior
from dropkit.models.imputers.reads import ReadPosterior
from dropkit.steps.impute import ImputeOptions

_CHECK_CELLS = 2500  # the checks fit at most this many cells
_NO_MARKERS = (
    "Nothing was changed. No gene is clearly on in some of these cells and off in others, so no zero is clearly a "
    "dropout. For smooth values, use dk.get_denoised_expression or keep_observed=False."
)


@dataclass(frozen=True)
class Plan:
    """A fitted method, with what the user should know about it."""

    imputer: Imputer
    method: str  # "none" where the default changes nothing
    umi: bool
    messages: list[str]
    checks: dict[str, Any]
    cell_model: CellModel


def plan_imputation(matrix: csr_matrix, options: ImputeOptions, groups: Array | None, lengths: Array | None) -> Plan:
    umi = lengths is None and is_umi(matrix)
    method = options.method if options.method != "auto" else "posterior" if lengths is None else "nnls"
    if lengths is not None and method != "nnls":
        raise InputError("Only the nnls method takes TPM with gene lengths. Use it, or give raw counts.")
    if np.count_nonzero(np.diff(matrix.indptr)) < 3:
        messages = ["Nothing was changed: there are under three cells with counts."]
        return Plan(Unchanged(matrix), "none", umi, messages, {}, fit_cell_model(matrix, None, umi, options.seed))

    settings = Settings(**{item.name: getattr(options, item.name) for item in fields(Settings)})

    def fit(counts: csr_matrix, groups: Array | None) -> Imputer:
        if method == "nnls":
            from dropkit.models.imputers.nnls import NNLS  # its solvers are slow to import

            return NNLS(counts, groups, settings, lengths)
        if method == "magic":
            return Magic(counts, settings)
        if method == "posterior" and not options.keep_observed:
            return Denoiser(counts, fit_cell_model(counts, None, umi, options.seed))
        return (Lasso if method == "lasso" else Posterior if umi else ReadPosterior)(counts, groups, settings)

    imputer = fit(matrix, groups)

    def fit_cells() -> CellModel:
        return (
            imputer.model
            if isinstance(imputer, Denoiser)
            else fit_cell_model(matrix, imputer.count_factors, umi, options.seed)
        )

    messages = _explain_method(options, method, umi, groups is not None)
    if options.method == "auto" and (imputer.gene_skip_reasons != "").all():
        return Plan(Unchanged(matrix), "none", umi, [_NO_MARKERS], {}, fit_cells())
    if not options.check and options.method != "auto":
        return Plan(imputer, method, umi, messages, {}, fit_cells())

    rng = np.random.default_rng(options.seed)
    cells = np.sort(rng.permutation(np.flatnonzero(imputer.totals))[:_CHECK_CELLS])
    groups = imputer.diagnostics.get("groups", groups)
    sample, sample_groups = matrix[cells], None if groups is None else groups[cells]
    # A regression for each cell is costly, so those methods are scored on few of the cells.
    n_scored = int(np.clip(len(cells) // 8, 10, 60)) if method in ("lasso", "nnls") else 600
    scored = np.sort(rng.permutation(len(cells))[:n_scored])

    def refit(counts: csr_matrix) -> Imputer:
        return fit(counts, sample_groups)

    validation_rng, control_rng = rng.spawn(2)

    def run_validation() -> dict[str, Any]:
        validation = Validation(refit, sample, umi, scored, validation_rng)
        return {
            "held_out": validation.score_held_out(),
            "simulated": validation.test_simulated_difference(),
            "silent": validation.test_silent_genes(),
        }

    def run_control() -> dict[str, Any]:
        return {"shuffled": measure_shuffled_correlation(refit, sample, scored, control_rng)}

    fits: list[Callable[[], Any]] = [run_validation, run_control, fit_cells]
    validation_checks, control_checks, cell_model = map_parallel(lambda run: run(), fits)
    checks = {**validation_checks, **control_checks, "n_cells": len(scored)}
    problems = list_false_positives(checks)
    if checks["held_out"]["imputed"] > checks["held_out"]["gene_mean"]:
        problems.append("On held-out counts it did worse than each gene's mean.")
    # Whoever turns keep_observed off asks for smoothing, and gene lengths ask for nnls. Both are told what it costs.
    if problems and options.method == "auto" and method == "posterior" and options.keep_observed:
        messages = ["Nothing was changed: imputation failed its validation.", *problems]
        return Plan(Unchanged(matrix), "none", umi, messages, checks, cell_model)
    messages = [*problems, *_describe_checks(checks, not problems), *_list_distortions(checks), *messages]
    return Plan(imputer, method, umi, messages, checks, cell_model)


def _explain_method(options: ImputeOptions, method: str, umi: bool, labelled: bool) -> list[str]:
    remarks = []
    if options.method == "auto" and method == "nnls":
        remarks.append("Chose nnls, the one method that takes TPM with gene lengths.")
    elif options.method == "auto" and umi:
        remarks.append(
            "Chose posterior, because these look like UMI counts: counts of 1 are common, so a zero is a small "
            "expected count."
        )
    elif options.method == "auto":
        remarks.append(
            "Chose posterior with its log-normal model, because these look like read counts: counts of 1 are rare, "
            "so a zero is treated as a missing value unless the gene is off in similar cells."
        )
    elif umi and method in ("lasso", "nnls"):
        remarks.append(f"These look like UMI counts, on which {method} fills zeros far too high. Use method 'auto'.")
    if labelled and method == "magic":
        remarks.append("MAGIC does not use labels.")
    return remarks


def _describe_checks(checks: dict[str, Any], has_passed: bool) -> list[str]:
    """Describe the checks if they found no problem, and name those that had nothing to test."""
    outcomes = {
        "held-out counts": (
            np.isfinite(checks["held_out"]["imputed"]),
            "predicted held-out counts better than gene means",
        ),
        "simulated differential expression": (checks["simulated"]["tested"], "added no excess of false positives"),
        "silent genes": (checks["silent"]["silent"], "left silent genes at zero"),
    }
    messages = []
    if has_passed and (passed := [outcome for was_tested, outcome in outcomes.values() if was_tested]):
        messages.append(f"In validation, it: {'; '.join(passed)}.")
    if untested := [name for name, (was_tested, _) in outcomes.items() if not was_tested]:
        messages.append(f"Not validated, as there was nothing to test: {', '.join(untested)}.")
    return messages


def _list_distortions(checks: dict[str, Any]) -> list[str]:
    result = []
    if abs((bias := checks["held_out"]["bias"]) - 1) > 0.2:
        result.append(f"Imputed values are biased: they come to {bias:.2g} times the held-out counts.")
    if checks["shuffled"]["imputed"] > 1.25 * checks["shuffled"]["raw"]:
        result.append("On shuffled data this method made gene-gene correlations. Do not test for them on its output.")
    return result
