"""Every caller's errors, on data with known truth."""

from functools import partial

import numpy as np
import pandas as pd

import dropkit as dk
from benchmarks.designs import build_random_design, count_best_threshold_errors
from benchmarks.measure import real
from dropkit.steps.callers import CALLERS

SEEDS = range(600, 610, 2)
VARIED = ("low_rna", "clean", "ambient_like", "dying", "failed")
SHOWN = ("auto", "multiotsu", "cellranger", "emptydrops", "knee")


def sample(name, seed):
    """Across the seeds depth, ambient level and cell number each run over a tenfold range, in different orders."""
    usual = {"n_cells": 3000, "depth": 10_000} | dk.simulation.SCENARIOS[name]
    depth, ambient, number = (10 ** ((step * (seed - SEEDS[0]) + step) % 10 / 9 - 0.6) for step in (1, 3, 7))
    changes = {"depth": usual["depth"] * depth, "empty_depth": usual["empty_depth"] * ambient}
    if name == "low_rna":  # the small cells must go on overlapping the largest empty droplets
        changes["empty_depth"] = usual["empty_depth"] * depth
    if name in VARIED:
        changes["n_cells"] = round(usual["n_cells"] * number)
    return dk.simulation.scenario(name, seed=seed, **({} if "background" in name else changes))


def get_calls(adata, caller, truth=None):
    """With the `truth`, the peers get what a user would read off the rank plot, or know from loading."""
    try:
        if caller in ("auto", "multiotsu"):
            dk.call_cells(adata, thresh_methods=caller)
            return adata.obs["is_cell"].to_numpy()
        totals = np.ravel(adata.X.sum(axis=1))
        if truth is None:
            return dk.run_caller(adata, caller, lower=max(100, np.quantile(totals, 0.1))).to_numpy()
        lower = max(100, np.median(totals[~truth & (totals > 10)]) if (totals[~truth] > 10).any() else 0)
        return dk.run_caller(adata, caller, lower=lower, expected_cells=int(truth.sum()) or None).to_numpy()
    except dk.InputError:
        return None


def errors():
    """Simulated: missed / false calls, summed over 5 seeds. In brackets: the seeds that a caller refused."""
    makers = {name: partial(sample, name) for name in dk.simulation.SCENARIOS if name not in ("demo", "filtered")}
    for name, make in makers.items():
        rows, n_cells, result, verdicts = [], 0, [], []
        for seed in SEEDS:
            adata = make(seed)
            truth, kinds = adata.obs["true_cell"].to_numpy(), adata.obs["true_type"]
            verdicts.append(dk.qc(adata).verdict)
            n_cells += int(truth.sum())
            for caller in SHOWN:
                if (called := get_calls(adata, caller, truth)) is not None:
                    rows.append((caller, int((truth & ~called).sum()), int((called & ~truth).sum())))
                    if caller == "auto" and (kinds == "low RNA").any():
                        result.append(called[kinds == "low RNA"].mean())
        sums = pd.DataFrame(rows, columns=["caller", "missed", "false"]).groupby("caller").agg(["sum", "count"])
        row = {"sample": name, "cells": n_cells} | dict.fromkeys(SHOWN, "refused")
        for caller, (missed, ran, false, _) in sums.iterrows():
            row[caller] = f"{missed:,} / {false:,}" + f" ({len(SEEDS) - ran})" * int(ran < len(SEEDS))
        row["verdicts"] = ", ".join(f"{n} {verdict}" for verdict, n in pd.Series(verdicts).value_counts().items())
        yield row | ({"low-RNA type found": f"{np.mean(result):.1%}, at worst {min(result):.1%}"} if result else {})


def real_samples():
    """Cells called in the public raw matrices, and how many of 6,000 spiked droplets the default keeps."""
    for name, path in real("droplets", "barnyard", "breast", "brain", "indrop", "P11A", "nuclei").items():
        adata, kept = dk.read(path), 0
        row = {"sample": name, "dying": int(dk.qc(adata).figures["n_dying"])}
        row |= {
            caller: "refused" if (called := get_calls(adata, caller)) is None else int(called.sum())
            for caller in ("auto", "multiotsu", *CALLERS)
        }
        try:
            for seed in SEEDS[:3]:
                spiked = dk.simulation.spike_in(adata, seed=seed)
                kept += int(get_calls(spiked, "auto")[spiked.obs["spiked"]].sum())
        except dk.InputError:
            kept = "no barcode under 100 counts"
        yield row | {"spiked droplets kept": kept}


def sweep():
    """100 random runs of real cells in simulated ambient RNA: missed plus false calls, as a percentage of the cells."""
    columns = {"pbmc4k": "cell_type", "3lines": "cell_line", "barnyard": "species_call"}
    sources = {name: (dk.read(path), columns[name]) for name, path in real("cells", *columns).items()}
    rows = []
    for seed in range(1000, 1100):
        adata = build_random_design(sources, seed)[0]
        truth = (adata.obs["truth"] == "cell").to_numpy()
        if truth.sum() < 20:
            continue
        row = {
            "the best cut on size, given the truth": count_best_threshold_errors(np.ravel(adata.X.sum(axis=1)), truth)
        }
        for caller in SHOWN:
            called = get_calls(adata, caller, truth)
            if called is not None and caller == "auto":  # the real cells include dying ones, which are no error here
                called = called | adata.obs["call_reason"].isin(["dying", "debris"]).to_numpy() & truth
                verdict = dk.Job(adata).run()[0].verdict
            row[caller] = np.nan if called is None else np.sum(called != truth)
        rows.append(
            {name: 100 * n / truth.sum() for name, n in row.items()}
            | {"passed": np.isfinite(row["auto"]) and verdict == "pass"}
        )
    table = pd.DataFrame(rows)
    passed = table.pop("passed")
    for name, wrong in table.items():
        figures = {"median": wrong.median(), "nine in ten under": wrong.quantile(0.9), "worst": wrong.max()}
        row = {"caller": name} | {key: round(value, 1) for key, value in figures.items()}
        row |= {"runs over 10": int((wrong > 10).sum()), "refused": int(wrong.isna().sum())}
        yield row | ({"of those over 10, passed": int((passed & (wrong > 10)).sum())} if name == "auto" else {})


TABLES = [real_samples, sweep, errors]
