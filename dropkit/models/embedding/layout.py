"""Two coordinates for each point, by UMAP's forces on a neighbour graph.

umap-learn compiles for half a minute in every process, and igraph's layout takes longer than the whole analysis.
"""

import numpy as np

from dropkit.core.parallel import kernel
from dropkit.core.sparse import Array

NEIGHBOR_COUNT = 10


def compute_umap_layout(neighbors: Array, start: Array, seed: int) -> Array:
    """Return 2-D coordinates for the graph `neighbors`. The initial coordinates `start` set the global layout."""
    rng = np.random.default_rng(seed)
    positions = (start - start.mean(axis=0)) * 5 / max(start.std(), 1e-9) + rng.normal(0, 0.01, start.shape)
    epochs = int(np.clip(400_000 / len(start), 40, 200))
    return _optimize_layout(
        positions.astype(np.float32), np.ascontiguousarray(neighbors[:, :NEIGHBOR_COUNT]), epochs, seed
    )


@kernel
def _optimize_layout(positions: Array, neighbors: Array, epochs: int, seed: int) -> Array:
    """Neighbours attract, and random points repel. Repulsion is weaker in the early epochs."""
    n, state = len(positions), np.uint64(seed + 1)
    for epoch in range(epochs):
        rate, n_repelled = np.float32(1 - epoch / epochs), 1 if epoch < epochs // 4 else 3
        for i in range(n):
            x, y = positions[i, 0], positions[i, 1]
            for j in neighbors[i]:
                dx, dy = x - positions[j, 0], y - positions[j, 1]
                attraction = rate / (1 + dx * dx + dy * dy)
                x, y = x - attraction * dx, y - attraction * dy
                positions[j, 0] += attraction * dx
                positions[j, 1] += attraction * dy
                for _ in range(n_repelled):
                    state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
                    other = ((state >> np.uint64(32)) * np.uint64(n)) >> np.uint64(32)
                    dx, dy = x - positions[other, 0], y - positions[other, 1]
                    squared = dx * dx + dy * dy
                    repulsion = 2 * rate / ((np.float32(0.05) + squared) * (1 + squared))
                    x, y = x + repulsion * dx, y + repulsion * dy
            positions[i, 0], positions[i, 1] = x, y
    return positions
