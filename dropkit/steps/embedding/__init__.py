"""The one embedding that every later step and view uses: PCA, neighbours, clusters, markers and UMAP."""

from dataclasses import dataclass

from dropkit.core.option_spec import OptionSpec, option
from dropkit.core.options import StepOptions
from dropkit.engine.step import Step, View, import_lazily
from dropkit.steps.cell_quality import QUALITY_CLASS

CLUSTER = "dropkit_cluster"  # obs columns
SUBCLUSTER = "dropkit_subcluster"  # -1 where the barcode is not embedded
PCA = "X_dropkit_pca"  # obsm
UMAP = "X_dropkit_umap"
NEIGHBORS = "dropkit_distances"  # obsp
UMAP_COLORINGS = ("Fate", "Cluster", "Mitochondrial", "Doublet score", "Background")  # values of dk.pl.cell_map


@dataclass(frozen=True, kw_only=True)
class EmbeddingOptions(StepOptions):
    resolution: float = option(0.6, float, "Clustering resolution; higher gives more clusters.", min_value=1e-3)


STEP = Step(
    name="embedding",
    options=EmbeddingOptions,
    option_prefix="",
    requires=(f"obs/{QUALITY_CLASS}",),
    provides=(f"obs/{CLUSTER}", f"obs/{SUBCLUSTER}"),
    list_inputs=import_lazily(__name__, "run.list_inputs"),
    run=import_lazily(__name__, "run.run_embedding"),
    has_findings=False,
    views=(
        View(
            "map",
            "UMAP",
            "The UMAP shows every barcode that is not empty, and labels each cluster with its first marker. A "
            "cluster with its own markers that is not blue may be a cell type that was lost.",
            import_lazily(__name__, "charts.build_parts"),
            view_options={
                "color": OptionSpec(
                    UMAP_COLORINGS[0], str, "What the left UMAP shows.", choices=UMAP_COLORINGS, label="Colour by"
                ),
                "gene": OptionSpec("", str, "A gene for the right UMAP. Or click a cluster's row.", label="Gene"),
            },
            selectable_chart="map",
            sort_key=-2,
        ),
    ),
)
