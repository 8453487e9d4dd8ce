"""Messages on the clusters that lost many barcodes, or were kept despite atypical metrics."""

import numpy as np

from dropkit.engine.workspace import Workspace
from dropkit.steps.cell_quality import IS_ATYPICAL
from dropkit.steps.embedding import CLUSTER
from dropkit.steps.embedding.stored import get_embedded_rows, read_markers
from dropkit.steps.metrics.run import get_metrics
from dropkit.steps.verdict.classify import Classification

_MIN_EXCLUDED = 20  # barcodes of a cluster, for a message
_MIN_ATYPICAL = 10


def describe_clusters(workspace: Workspace, classification: Classification) -> list[str]:
    adata = workspace.adata
    metrics = get_metrics(workspace)
    rows = get_embedded_rows(adata)
    clusters = adata.obs[CLUSTER].array[rows]
    is_atypical = adata.obs[IS_ATYPICAL].to_numpy(bool) & classification.is_kept
    losses, messages = [], []
    for name, markers in read_markers(adata).items():
        members = rows[clusters == name]
        cluster = f"cluster {name} ({markers})"
        # Only the calls' exclusions are described here. Later steps have findings of their own.
        non_cells = members[~classification.is_cell[members]]
        for code, exclusion in enumerate(classification.exclusions):
            excluded = non_cells[classification.codes[non_cells] == code]
            if len(excluded) >= _MIN_EXCLUDED and exclusion.name != "empty":
                medians = f"{np.median(metrics.totals[excluded]):,.0f} counts"
                if metrics.mito.any():
                    medians += f", {np.median(metrics.pct_mito[excluded]):.0f}% mitochondrial"
                text = f"{len(excluded):,} of the {len(members):,} in {cluster} {exclusion.description}, at {medians}"
                losses.append((len(excluded), text))
        if len(atypical := members[is_atypical[members]]) >= _MIN_ATYPICAL:
            pct_mito = np.median(np.nan_to_num(metrics.pct_mito[atypical]))
            is_high_mito = pct_mito > 2 * np.median(np.nan_to_num(metrics.pct_mito[rows]))
            trait = f"at {pct_mito:.0f}% mitochondrial" if is_high_mito else "with little nuclear RNA"
            messages.append(f"Kept {len(atypical):,} cells of {cluster} {trait}: they are a distinct type.")
    if losses:
        messages.insert(0, f"Dropped: {'; '.join(text for _, text in sorted(losses, reverse=True))}.")
    return messages
