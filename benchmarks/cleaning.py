"""The whole job, and the cells' quality, on real cells with simulated truth."""

import numpy as np
import scipy.io
from scipy import stats

import dropkit as dk
from benchmarks import designs
from benchmarks.ambient import run_soupx
from benchmarks.doublets import scored
from benchmarks.measure import DROPKIT, HERE, WORK, made, pbmcs, process, real, statement


def _get_outcome(run, rows, counts):
    is_singlet = (run.obs["truth"] == "singlet").to_numpy()
    kept = is_singlet[rows]
    return {
        "singlets kept": f"{kept.sum() / is_singlet.sum():.1%}",
        "purity": f"{kept.mean():.1%}",
        "error of the counts": round(designs.measure_ambient_error(run, counts[kept], rows[kept]), 2),
    }


def chain():
    """Real PBMCs with 8% doublets and 15% ambient RNA. The chain's time excludes format conversions."""
    run = designs.build_ambient_design(designs.purify_cell_types(pbmcs(), "type"), 0.15, seed=703, doublets=0.08)
    path = made("chain", lambda: type(run)(run.X, run.obs[[]], run.var))
    cost = process(DROPKIT, "clean", path, "-o", "out", "--overwrite", "--no-report", repeats=2)
    cells = dk.read(WORK / "out/chain_clean.h5ad")
    yield {
        "method": "`dropkit clean --no-report`",
        **_get_outcome(run, run.obs_names.get_indexer(cells.obs_names), cells.X),
        "seconds": round(cost.seconds, 1),
    }

    scipy.io.mmwrite(WORK / "droplets.mtx", run.X.T)
    totals = np.ravel(run.X.sum(axis=1))
    lower = np.median(totals)  # the empty droplets lie above the default of 100
    calling = process("Rscript", HERE / "peers/emptydrops.R", "droplets.mtx", lower)
    rows = np.array(calling.result.split()[1:], int) - 1
    counts, _, removal = run_soupx(run.X[rows], run.X[totals <= lower])
    pairs = scored(run.X[rows], "scDblFinder (port)", [11])
    is_kept, seconds = np.array(pairs.result[0][1]) == 0, calling.seconds + removal.seconds + pairs.seconds
    yield {
        "method": "EmptyDrops, SoupX, scDblFinder (port)",
        **_get_outcome(run, rows[is_kept], counts[is_kept]),
        "seconds": round(seconds, 1),
    }


def share_of_time():
    """`dk.clean` beside `dk.call_cells`, in seconds, on real PBMCs drawn to these numbers."""
    for n in (2000, 10_000, 60_000, 100_000):

        def make(n=n):
            run = designs.build_ambient_design(
                pbmcs(), 0.1, seed=704, doublets=0.08, n_cells=round(1.08 * n), n_empty=2 * n + 4000
            )
            return type(run)(run.X, run.obs[[]], run.var)

        setup, repeats = f"a = dk.read({made(f'pbmcs_{n}', make)!r})", 3 if n < 50_000 else 1
        calling, whole = (
            statement(setup, f"dk.{name}(type(a)(a.X, a.obs, a.var))", repeats) for name in ("call_cells", "clean")
        )
        yield {
            "cells": n,
            "calling": calling,
            "the whole job": whole,
            "times calling": round(whole.seconds / calling.seconds, 1),
        }


def _run_miqc(genes, mito):
    """Our port of miQC: two regressions of the fraction on the genes, and a posterior of 0.75 for the upper one."""
    upper = (mito > np.median(mito)).astype(float)
    for _ in range(200):
        fits = []
        for weights in (1 - upper, upper):
            line = np.polyval(np.polyfit(genes, mito, 1, w=np.sqrt(weights)), genes)
            standard_deviation = np.sqrt(np.average((mito - line) ** 2, weights=weights))
            fits.append((weights.mean() * stats.norm.pdf(mito, line, standard_deviation) + 1e-300, line))
        upper = fits[1][0] / (fits[0][0] + fits[1][0])
    return (upper < 0.75) | (mito < fits[0][1])


def quality():
    """Percentages kept of healthy cells, a rich type at 55% mitochondrial, dying cells at 20 to 35%, and debris."""
    cells = dk.read(real("cells", "pbmc4k")["pbmc4k"])
    for high_mito in ("B", "MNP", "T_CD8"):
        run = designs.build_quality_design(cells, 705, high_mito)
        dk.call_cells(run)
        obs = run.obs[run.obs["truth"] != "empty"]
        genes, mito = obs["n_genes_by_counts"].to_numpy(), obs["pct_counts_mito"].to_numpy(float)
        usual, sizes = genes >= 200, np.log1p(genes)  # the peers get the usual floor of 200 genes
        mads = [(item - np.median(item[usual])) / stats.median_abs_deviation(item[usual]) for item in (mito, sizes)]
        by_miqc = usual.copy()
        by_miqc[usual] = _run_miqc(genes[usual], mito[usual])
        calls = {
            "dropkit": obs["is_cell"],
            "under 10%": usual & (mito < 10),
            "5 MADs": usual & (mads[0] < 5) & (np.abs(mads[1]) < 5),
            "miQC (our port)": by_miqc,
        }
        for method, kept in calls.items():
            fractions = obs.assign(kept=kept).groupby("truth")["kept"].mean()
            yield {"rich type": high_mito, "method": method} | {
                part: round(100 * fractions[part], 1) for part in ("healthy", "rich", "dying", "debris")
            }


TABLES = [chain, share_of_time, quality]
