"""The self-check: add known ambient RNA to the cells, and measure how much of it is removed."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_matrix

from dropkit.core.parallel import map_parallel
from dropkit.core.sparse import Array, select_submatrix, sum_by_group, sum_rows
from dropkit.models.ambient.background import EmptyDroplets
from dropkit.models.ambient.removal import Removal, remove_background
from dropkit.simulation.molecules import draw_counts

_ADDED_FRACTION = 0.1  # of the median cell's counts
_MAX_CELLS, _MAX_GENES = 600, 2000


def measure_ambient_recovery(
    matrix: csr_matrix, rows: Array, clusters: Array, empty_droplets: EmptyDroplets | None, profile: Array, seed: int
) -> tuple[float, float]:
    """Return the fraction of the added molecules that are removed, and the fraction of the cells' own that are too.

    Both are by cluster and gene, against the same cells without the addition. The empty droplets get it too.
    """
    rng = np.random.default_rng(seed)
    step = len(rows) // _MAX_CELLS + 1
    genes = np.sort(np.argsort(-profile, kind="stable")[:_MAX_GENES])
    cells = select_submatrix(matrix, rows[::step], genes)
    has_counts = np.diff(cells.indptr) > 0
    cells, clusters = cells[has_counts], np.unique(clusters[::step][has_counts], return_inverse=True)[1]
    if empty_droplets:
        mean_total = empty_droplets.mean_total * profile[genes].sum() / profile.sum()
        empty_droplets = replace(empty_droplets, pseudobulk=empty_droplets.pseudobulk[genes], mean_total=mean_total)
    indices = np.arange(len(clusters))
    added_total = _ADDED_FRACTION * float(np.median(sum_rows(cells)))
    added = draw_counts(profile[genes], np.ceil(added_total * rng.lognormal(-0.08, 0.4, len(indices))), rng).astype(
        np.float32
    )
    augmented = empty_droplets and replace(empty_droplets, mean_total=empty_droplets.mean_total + added_total)

    def fit_sample(sample: tuple[csr_matrix, EmptyDroplets | None]) -> Removal:
        counts, droplets = sample
        return remove_background(
            counts, indices, sum_rows(counts), clusters, droplets, seed, np.zeros_like(counts.data)
        )

    before, after = map_parallel(fit_sample, [(cells, empty_droplets), (cells + added, augmented)])
    simulated = sum_by_group(added, indices, clusters, len(before.pseudobulks))
    is_scored = simulated >= min(5, simulated.max())  # single molecules are removed or kept by chance
    simulated, extra_removed = simulated[is_scored], (after.removed - before.removed)[is_scored]
    own_total = (before.pseudobulks - before.removed)[is_scored].sum()
    recovered = np.clip(extra_removed, 0, simulated).sum() / simulated.sum()
    return float(recovered), float(np.maximum(extra_removed - simulated, 0).sum() / max(own_total, 1))
