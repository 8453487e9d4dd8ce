"""The one embedding of a sample: principal axes, neighbours, clusters, markers and the UMAP layout."""
