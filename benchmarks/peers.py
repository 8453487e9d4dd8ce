"""Each method beside the program that it replaces, on the same input."""

import shutil
from pathlib import Path

import numpy as np
import scipy.io
from scipy import sparse
from scipy.optimize import linear_sum_assignment

import dropkit as dk
from benchmarks.measure import (
    HERE,
    PEERS,
    WORK,
    Run,
    get_full_run,
    get_paper_simulation,
    made,
    process,
    ratio,
    real,
    statement,
)
from dropkit.core.linalg import correlate_rows

OLD_PYTHON, PEER_PYTHON = str(PEERS / "dropkick/bin/python"), str(PEERS / "py/bin/python")


def convert_for_dropkick(path):
    """A copy written by dropkick's own, old AnnData, which is all that it can read."""
    copy = WORK / f"old_{Path(path).name.split('.')[0]}.h5ad"
    if not copy.exists():
        adata = dk.read(path)
        sparse.save_npz(WORK / "counts.npz", adata.X.astype(np.float32), compressed=False)
        np.save(WORK / "genes.npy", np.array(list(adata.var_names), dtype=str))
        work = "a = anndata.AnnData(scipy.sparse.load_npz('counts.npz')); a.var_names = list(numpy.load('genes.npy'))"
        statement("import anndata, numpy, scipy.sparse", f"{work}; a.write({str(copy)!r})", 1, OLD_PYTHON)
    return str(copy)


def calling():
    """Cell calling beside dropkick 1.2.8, after reading. `multiotsu` is the same method, and `auto` another."""
    inputs = {
        "simulation": get_paper_simulation(),
        **real("droplets", "breast", "brain", "indrop"),
        "full 10x": get_full_run(),
    }
    for name, path in inputs.items():
        setup = f"import dropkick, anndata, numpy as np; a = anndata.read_h5ad({convert_for_dropkick(path)!r})"
        work = "dropkick.dropkick(a, n_jobs=2, verbose=False); result = a.obs_names[a.obs.dropkick_label == 'True']"
        peer = statement(setup, f"{work}.astype(int).tolist()", 1, OLD_PYTHON)
        row = {"input": name, "dropkick": peer}
        for method in ("multiotsu", "auto"):
            work = f"dk.call_cells(a, thresh_methods={method!r}); result = a.obs.is_cell.to_numpy().nonzero()[0]"
            work += ".tolist()"
            ours = statement(f"a = dk.read({path!r})", work, 4)
            row |= {method: ours, f"{method} is faster by": ratio(peer, ours)}
            if method == "multiotsu" and peer.result:
                row["labels that differ"] = (
                    f"{len(set(peer.result) ^ set(ours.result))} (of {len(peer.result):,} cells)"
                )
        yield row


def scimpute():
    """scImpute's methods on 10,000 genes x 100 cells, beside our R script of them (one core)."""
    path = made("reads", lambda: dk.simulation.read_counts(seed=103))
    dk.write(dk.read(path), WORK / "reads.csv")
    for method in ("lasso", "nnls"):
        run = process("Rscript", HERE / "peers/scimpute.R", "reads.csv", method)
        peer = Run(float(run.result), run.peak)
        ours, checked = (
            statement(f"a = dk.read({path!r})", f"dk.impute(a, method={method!r}, check={c})", 5) for c in (0, 1)
        )
        yield {
            "method": method,
            "R": peer,
            "dropkit": ours,
            "faster by": ratio(peer, ours),
            "with its checks": checked,
            "then faster by": ratio(peer, checked),
        }


def magic():
    """10,000 cells x 15,000 genes beside magic-impute 3.0.0, from counts to counts."""
    path = made("umi_10k", lambda: dk.simulation.umi_cells(n_cells=10_000, n_genes=15_000, seed=104))
    setup = "import magic, anndata, numpy as np, scipy.sparse as sp; x = anndata.read_h5ad({!r}).X.astype(float)"
    work = """t = np.asarray(x.sum(1)); seen = np.flatnonzero(x.getnnz(0))
roots = x[:, seen].multiply(1 / t).tocsr().sqrt()
out = magic.MAGIC(n_jobs=2, verbose=0, random_state=0).fit_transform(roots) ** 2 * t
np.savez('magic.npz', values=out[:300], seen=seen)"""
    peer = statement(setup.format(path), work, 1, PEER_PYTHON)
    ours = statement(f"a = dk.read({path!r})", "a.layers.clear(); dk.impute(a, method='magic', check=False)", 2)
    yield {"method": "magic", "magic-impute": peer, "dropkit": ours, "faster by": ratio(peer, ours)}
    for name, source in real("cells", "pbmc4k", "3lines").items():
        statement(setup.format(source), work, 1, PEER_PYTHON)
        theirs, adata = np.load(WORK / "magic.npz"), dk.read(source)
        dk.impute(adata, method="magic", check=False)
        pair = np.log1p([adata[:300].to_df("imputed").to_numpy()[:, theirs["seen"]].ravel(), theirs["values"].ravel()])
        yield {"method": f"magic on {name}", "r of log values": float(np.corrcoef(pair)[0, 1])}


def emptydrops():
    """EmptyDrops beside DropletUtils."""
    for name, path in real("droplets", "breast", "brain").items():
        scipy.io.mmwrite(WORK / "droplets.mtx", dk.read(path).X.T)
        run = process("Rscript", HERE / "peers/emptydrops.R", "droplets.mtx")
        seconds, *cells = run.result.split()
        peer, ours = (
            Run(float(seconds), run.peak),
            statement(f"a = dk.read({path!r})", "result = int(dk.run_caller(a, 'emptydrops').sum())"),
        )
        yield {
            "input": name,
            "R": peer,
            "dropkit": ours,
            "faster by": ratio(peer, ours),
            "cells, R": len(cells),
            "cells": ours.result,
        }


def cnmf():
    """Consensus NMF with 7 programmes and 30 restarts, beside cnmf."""
    simulated = made("umi_types", lambda: dk.simulation.umi_cells(n_cells=3000, n_types=7, seed=105))
    for name, source in {"simulation": simulated, **real("cells", "pbmc4k")}.items():
        adata = dk.read(source)
        path = made(f"cnmf_{name}", lambda adata=adata: adata[:, adata.X.getnnz(0) > 0].copy())
        shutil.rmtree(WORK / "cnmf", ignore_errors=True)
        work = f"""c = cnmf.cNMF(output_dir='.', name='cnmf')
c.prepare(counts_fn={path!r}, components=[7], n_iter=30, seed=1); c.factorize(); c.combine()
c.consensus(k=7, density_threshold=0.5, show_clustering=False)
result = c.load_results(K=7, density_threshold=0.5)[1].to_numpy().T.tolist()"""
        peer = statement("import cnmf", work, 1, PEER_PYTHON)
        ours = statement(
            f"a = dk.read({path!r})", "result = dk.comparison.consensus_nmf(a.X, [7]).marker_scores.tolist()", 2
        )
        r = correlate_rows(np.array(peer.result), np.array(ours.result))
        lowest = float(r[linear_sum_assignment(-r)].min())
        yield {
            "input": name,
            "cnmf": peer,
            "dropkit": ours,
            "faster by": ratio(peer, ours),
            "lowest r of a programme": lowest,
        }


def reading():
    """Reading the paper's simulation (for the table, its first 2,500 barcodes) beside scanpy."""
    path = get_paper_simulation()
    if not (WORK / "paper_table.csv").exists():
        adata = dk.read(path)
        dk.call_cells(adata)
        adata.obs["is_cell"] = True
        dk.export_cells(adata, WORK / "paper_10x")
        dk.write(adata[:2500].copy(), WORK / "paper_table.csv")
    files = {
        "read_h5ad": path,
        "read_10x_h5": "paper_10x.h5",
        "read_10x_mtx": "paper_10x",
        "read_csv": "paper_table.csv",
    }
    for reader, file in files.items():
        repeats = 7 if "h5" in reader else 2
        peer, ours = (
            statement("import scanpy as sc", f"sc.{reader}({file!r})", repeats),
            statement("dk.read", f"dk.read({file!r})", repeats),
        )
        yield {"reader": reader, "scanpy": peer, "dropkit": ours, "faster by": ratio(peer, ours)}


TABLES = [calling, scimpute, magic, emptydrops, cnmf, reading]
