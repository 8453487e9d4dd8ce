"""Ambient removal beside SoupX, DecontX, CellSweep, AmbiDose and the CellBender that DROPKIT_CELLBENDER names."""

import os

import numpy as np
import scipy.io
from anndata import AnnData
from scipy import sparse

import dropkit as dk
from benchmarks import designs
from benchmarks.measure import HERE, PEERS, WORK, pbmcs, process, real, statement
from benchmarks.peers import PEER_PYTHON

_READ = """import anndata, numpy as np, scanpy as sc, scipy.sparse as sp, pydecontx, cellsweep, ambidose
raw = anndata.read_h5ad('ambient.h5ad'); is_cell = raw.obs.is_cell.to_numpy(); cells = raw[is_cell].copy()"""
_CLUSTER = """c = cells.copy(); sc.pp.normalize_total(c); sc.pp.log1p(c)
sc.pp.highly_variable_genes(c, n_top_genes=2000); sc.pp.pca(c, 30); sc.pp.neighbors(c)
sc.tl.leiden(c, flavor='igraph', n_iterations=2); z = c.obs.leiden.astype(str).to_numpy()"""
_PYTHON_PEERS = {
    "DecontX (port)": """background = None if is_cell.all() else raw[~is_cell].copy()
pydecontx.decontx(cells, z=z, background=background, compute_umap=False, verbose=False)
out = cells.layers['decontX_counts']""",
    "CellSweep": """raw.obs['is_empty'] = ~is_cell; raw.obs['celltype'] = 'empty'; raw.obs.loc[is_cell, 'celltype'] = z
out = cellsweep.denoise_count_matrix(raw.copy(), threads=2, quiet=True)[cells.obs_names].X""",
    "AmbiDose": """limit = max(100, int(raw.X[~is_cell].sum(axis=1).max()))
out = ambidose.denoise(cells, raw=raw.copy(), sample_key=None, empty_umi_max=limit)[cells.obs_names].X""",
}


def run_soupx(cells, empty_droplets):
    (directory := WORK / "soupx").mkdir(exist_ok=True)
    for name, counts in {"cells": cells, "empties": empty_droplets}.items():
        scipy.io.mmwrite(directory / f"{name}.mtx", counts.T)
    run = process(PEERS / "soupx/bin/Rscript", HERE / "peers/soupx.R", directory)
    return scipy.io.mmread(directory / "corrected.mtx").T.tocsr(), float(run.result.split()[-1]), run


def run_corrections(adata, cellbender=False):
    """Yield each method's name, counts and seconds. All get the same cells, clusters and empty droplets."""
    dk.call_cells(adata) if (is_raw := dk.qc(adata).figures["n_empty"] > 0) else adata.obs.insert(0, "is_cell", True)
    is_cell = adata.obs["is_cell"].to_numpy()
    dk.write(adata, WORK / "ours.h5ad")
    seconds = statement("a = dk.read('ours.h5ad')", "dk.remove_ambient(a)").seconds
    dk.remove_ambient(adata)
    yield "dropkit", adata.layers["clean"][is_cell], seconds

    is_empty = ~is_cell & (adata.obs["total_counts"].to_numpy() > 0)
    is_empty &= adata.obs["total_counts"].to_numpy() < np.median(adata.obs["total_counts"][is_cell]) / 2
    given = AnnData(adata.X.astype(np.float32), adata.obs[["is_cell"]], adata.var[[]])[is_cell | is_empty].copy()
    dk.write(given, WORK / "ambient.h5ad")
    if is_raw:
        yield "SoupX", *run_soupx(adata.X[is_cell], adata.X[is_empty])[:2]
    for name, work in _PYTHON_PEERS.items():
        if is_raw or name == "DecontX (port)":  # the others need empty droplets
            saved = "sp.save_npz('out.npz', sp.csr_matrix(out), compressed=False)"
            run = statement(f"{_READ}\n{_CLUSTER}", f"{work}\n{saved}", 1, PEER_PYTHON)
            yield name, sparse.load_npz(WORK / "out.npz"), run.seconds
    if cellbender and (program := os.environ.get("DROPKIT_CELLBENDER")):
        run = process(program, "remove-background", "--input", "ambient.h5ad", "--output", "cellbender.h5")
        yield "CellBender", dk.read(WORK / "cellbender.h5")[adata.obs_names[is_cell]].X, run.seconds


def barnyards():
    """Human and mouse cells, with their prefixes hidden. Own counts lost are for each foreign one that was there."""
    for name, directory, pattern, is_raw in (
        ("10x v2, raw", "droplets", "barnyard", True),
        ("10x v2, filtered", "droplets", "barnyard", False),
        ("10x v3, filtered", "cells", "two_species", False),
        ("Drop-seq, filtered", "cells", "barnyard", False),
    ):
        for path in real(directory, pattern).values():
            adata, is_human = designs.hide_species(dk.read(path))
            if directory == "droplets" and not is_raw:
                dk.call_cells(adata)
                adata = AnnData(adata[adata.obs["is_cell"]].X.copy())
            for method, counts, seconds in run_corrections(adata, cellbender=is_raw):
                foreign, own = designs.measure_cross_species_removal(
                    adata.X[adata.obs["is_cell"].to_numpy()], counts, is_human
                )
                yield {
                    "input": name,
                    "method": method,
                    "foreign removed": f"{foreign:.0%}",
                    "own lost": round(own, 2),
                    "seconds": round(seconds, 2),
                }


def added_ambient():
    """Real PBMCs with added ambient RNA. The error is that of each type's summed counts, over the raw counts' error."""
    cells = designs.purify_cell_types(pbmcs(), "type")
    for fraction in (0.005, 0.05, 0.21):
        run = designs.build_ambient_design(cells, fraction, seed=701)
        for method, counts, seconds in run_corrections(run):
            rows = np.flatnonzero(run.obs["is_cell"])
            raw, own, left = (np.ravel(item.sum(axis=1)) for item in (run.X[rows], run.layers["own"][rows], counts))
            yield {
                "ambient RNA": f"{fraction:.1%}",
                "method": method,
                "error": round(designs.measure_ambient_error(run, counts, rows), 2),
                "removed": f"{1 - left.sum() / raw.sum():.1%}",
                "error of a cell's fraction, points": round(100 * np.mean(np.abs(left - own) / raw), 2),
                "seconds": round(seconds, 2),
            }


TABLES = [barnyards, added_ambient]
