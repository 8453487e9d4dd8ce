"""Doublets beside Scrublet and a port of scDblFinder."""

import numpy as np
from anndata import AnnData
from sklearn.metrics import average_precision_score

import dropkit as dk
from benchmarks import designs
from benchmarks.measure import WORK, pbmcs, ratio, real, statement
from benchmarks.peers import PEER_PYTHON

_READ = "import anndata, scanpy as sc, pyscdblfinder; cells = anndata.read_h5ad('pairs.h5ad')"
WORKS = {
    "dropkit": "dk.find_doublets(a, seed=seed); found = a.obs.doublet_score, a.obs.is_doublet",
    "Scrublet": "sc.pp.scrublet(a, expected_doublet_rate=rate, random_state=seed, use_approx_neighbors=False)\n"
    "found = a.obs.doublet_score, a.obs.predicted_doublet",
    "scDblFinder (port)": "pyscdblfinder.ScDblFinder(a, random_state=seed).run(progress=False)\n"
    "found = a.obs.scDblFinder_score, a.obs.scDblFinder_class == 'doublet'",
}


def scored(counts, method, seeds, repeats=1):
    """A run with the scores and the calls for each seed. Scrublet is arguments 10x's rate, which the others know."""
    dk.write(AnnData(counts.astype(np.float32)), WORK / "pairs.h5ad")
    once = f"a = cells.copy(); rate = max(0.008 * len(a) / 1000, 0.02)\n{WORKS[method]}"
    work = f"result = []\nfor seed in {list(seeds)}:\n    " + once.replace("\n", "\n    ")
    work += "\n    result.append([column.astype(float).tolist() for column in found])"
    if method == "dropkit":
        return statement("cells = dk.read('pairs.h5ad')", work, repeats)
    return statement(_READ, work, repeats, PEER_PYTHON)


def _add_doublets(fraction, **sizes):
    run = designs.build_ambient_design(pbmcs(), 0.05, seed=702, doublets=fraction, **sizes)
    run = run[run.obs["truth"] != "empty"]
    return run.X, (run.obs["truth"] == "doublet").to_numpy()


def accuracy():
    """Average precision over three seeds, then the percentages of doublets found and of singlets lost."""
    sets = {}
    for name, column, value in (("hashed", "hto_class", "doublet"), ("barnyard", "species_call", "mixed")):
        for path in real("cells", name).values():
            sets[name] = (cells := dk.read(path)).X, (cells.obs[column].str.lower() == value).to_numpy()
    sets |= {f"PBMCs, {fraction:.0%} paired": _add_doublets(fraction) for fraction in (0.08, 0.2, 0)}
    for name, (counts, truth) in sets.items():
        row = {"input": name}
        for method in WORKS:
            scores, calls = np.array(scored(counts, method, (11, 12, 13)).result).transpose(1, 0, 2)
            row[method] = f"{100 * calls[:, ~truth].mean():.1f} lost"
            if truth.any():
                precision = np.mean([average_precision_score(truth, item) for item in scores])
                row[method] = f"{precision:.3f}; {100 * calls[:, truth].mean():.0f} found, {row[method]}"
        yield row


def speed():
    """10,000 PBMCs, drawn from the real ones."""
    counts = _add_doublets(0.08, n_cells=10_800)[0]
    runs = {method: scored(counts, method, [11], 3 if method == "dropkit" else 1) for method in WORKS}
    for method, run in runs.items():
        yield {
            "method": method,
            "cost": run,
            "dropkit is faster by": ratio(run, runs["dropkit"]) if method != "dropkit" else "",
        }


TABLES = [accuracy, speed]
