"""Every feature through the API, on small, usual and tenfold inputs."""

import dropkit as dk
from benchmarks.measure import made, statement

SIZES = {"small": 0.1, "usual": 1, "tenfold": 10}


def droplets(size):
    counts = {key: round(n * SIZES[size]) for key, n in (("n_cells", 1700), ("n_empty", 9000), ("n_noise", 40_000))}
    return made(
        f"droplets_{size}",
        lambda: dk.simulation.droplets(**counts, n_genes=17_000, depth=3500, empty_depth=110, seed=201),
    )


def cells(size):
    return made(
        f"cells_{size}",
        lambda: dk.simulation.umi_cells(n_cells=round(2000 * SIZES[size]), n_genes=3000, depth=1500, seed=202),
    )


def _figures(*names):
    item = "getattr(dk.pl, name)(a); plt.savefig('f.png'); plt.close()"
    return f"import matplotlib.pyplot as plt\nfor name in {names}: {item}"


CALLED, IMPUTED = "dk.call_cells(a)", "dk.impute(a)"
FEATURES = {
    "read": (droplets, "", "dk.read(path)"),
    "qc": (droplets, "", "dk.qc(a)"),
    "call, auto": (droplets, "", CALLED),
    "call, multiotsu": (droplets, "", "dk.call_cells(a, thresh_methods='multiotsu')"),
    **{name: (droplets, "", f"dk.run_caller(a, {name!r})") for name in ("cellranger", "knee", "emptydrops")},
    "doublets": (droplets, CALLED, "dk.find_doublets(a)"),
    "ambient": (droplets, CALLED, "dk.remove_ambient(a)"),
    "compare": (droplets, f"import scanpy, igraph; {CALLED}", "dk.compare(a)"),
    "write": (droplets, CALLED, "dk.write(a, 'written.h5ad')"),
    "export cells": (droplets, CALLED, "dk.export_cells(a, 'exported')"),
    **{f"figure: {name}": (droplets, CALLED, _figures(name)) for name in ("qc", "score", "cell_map")},
    **{
        f"impute, {name}": (cells, "", f"a.layers.clear(); dk.impute(a, method={name!r})")
        for name in ("auto", "magic", "lasso", "nnls")
    },
    "five imputation figures": (cells, IMPUTED, _figures("cell_pair", "gene_pair", "correlation", "pca", "mixture")),
}
SLOW = ("compare", "impute, lasso", "impute, nnls")


def features():
    """Time, and memory above that of the loaded input. Usual is 50,700 barcodes with 1,700 cells, or 2,000 cells."""
    for name, (make, setup, work) in FEATURES.items():
        runs = {}
        for size in SIZES:
            repeats = 1 if name in SLOW and size != "small" else 2
            runs[size] = statement(f"path = {make(size)!r}; a = dk.read(path)\n{setup}", work, repeats)
        growth = {
            "time": runs["tenfold"].seconds / runs["usual"].seconds,
            "peak": runs["tenfold"].peak / runs["usual"].peak,
        }
        costs = {size: f"{runs[size].seconds:.3g} s, {runs[size].added * 1000:,.0f} MB" for size in SIZES}
        yield {"feature": name, **costs, **{f"tenfold {key}": f"{value:.1f}x" for key, value in growth.items()}}


TABLES = [features]
