"""Quality metrics of each barcode and gene."""

from dataclasses import dataclass

from dropkit.core.option_spec import OptionSpec, option
from dropkit.core.options import StepOptions
from dropkit.engine.step import Step, View, import_lazily

DROPKICK_MIN_GENES = 50


@dataclass(frozen=True, kw_only=True)
class MetricsOptions(StepOptions):
    min_genes: int | None = option(
        None,
        int,
        "A barcode with fewer detected genes is never a cell. Estimated from the sample if not given.",
        min_value=1,
        label="Minimum genes",
    )
    n_ambient: int = option(
        10, int, "Number of genes of lowest dropout rate that count as ambient.", min_value=1, label="Top ambient genes"
    )
    mito_genes: tuple[str, ...] = option(
        (),
        str,
        "Mitochondrial genes: names, IDs or patterns like 'MT-*'. Found by name or ID if not given.",
        is_list=True,
        label="Mitochondrial genes",
    )


STEP = Step(
    name="qc",  # users read the sample's ID from uns["dropkit"]["qc"]["input"]
    options=MetricsOptions,
    option_prefix="",
    provides=("obs/total_counts",),
    run=import_lazily(__name__, "run.run_metrics"),
    has_findings=False,
    summarize=import_lazily(__name__, "run.summarize_metrics"),
    describe_methods=import_lazily(__name__, "run.describe_methods"),
    views=(
        View(
            "qc",
            "Barcodes and genes",
            "In the rank plot, a good sample has a plateau of cells, a steep drop, and a plateau of empty droplets. "
            "No barcode under min_genes is a cell. The top ambient genes are detected in nearly every droplet.",
            import_lazily(__name__, "charts.build_parts"),
            controls=("min_genes", "n_ambient", "mito_genes"),
            view_options={"gene": OptionSpec("", str, "A gene to plot across barcodes. Or click one.", label="Gene")},
            sort_key=1,
        ),
    ),
)
