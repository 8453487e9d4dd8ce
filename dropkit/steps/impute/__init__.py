"""Dropout imputation, and its validation."""

from dataclasses import dataclass

from dropkit.core.option_spec import OptionSpec, option
from dropkit.core.options import StepOptions
from dropkit.engine.step import Step, View, import_lazily

IMPUTERS = ("auto", "lasso", "nnls", "posterior", "magic")
CHART_KINDS = (
    "Gene pair",
    "Cell pair",
    "UMAP",
    "Gene correlations",
    "Correlations",
    "Within and between",
    "PCA",
    "Mixture",
    "Checks",
)


@dataclass(frozen=True, kw_only=True)
class ImputeOptions(StepOptions):
    method: str = option("auto", str, "Imputation method; 'auto' chooses from the data.", choices=IMPUTERS)
    labels: str | None = option(None, str, "Cell types: an obs column, or a file of cells and labels.", is_path=True)
    labels_column: str | None = option(None, str, "Which column holds the labels, in a file that has several.")
    threshold: float = option(
        0.5, float, "Dropout probability from which an entry is imputed.", min_value=0, max_value=1
    )
    clusters: int = option(1, int, "nnls: clusters to find when there are no labels.", min_value=1)
    genes: tuple[str, ...] = option((), str, "Impute only these genes.", is_list=True)
    keep_observed: bool = option(
        True, bool, "posterior: change only zeros. Turn off to denoise every entry, for visualisation only."
    )
    n_neighbors: int = option(150, int, "lasso: maximum number of nearest cells that predict a cell.", min_value=2)
    gene_lengths: str | None = option(
        None, str, "nnls on TPM input: a var column, or a file of genes and lengths.", is_path=True
    )
    magic_t: int = option(3, int, "magic: diffusion steps.", min_value=1)
    check: bool = option(True, bool, "Run the self-checks. 'auto' always does.")
    gene_pair: tuple[str, ...] = option(
        (), str, "Two genes to plot before and after; the first is also drawn on the UMAP.", is_list=True
    )
    cell_pair: tuple[str, ...] = option((), str, "Two cells to plot before and after.", is_list=True)


_NAME_HELP = "A gene or cell by name. Leave it empty for the default."
STEP: Step = Step(
    name="impute",
    options=ImputeOptions,
    option_prefix="",
    provides=("layers/imputed",),
    list_inputs=import_lazily(__name__, "run.list_inputs"),
    run=import_lazily(__name__, "run.run_impute"),
    read_result=import_lazily(__name__, "result.ImputeResult.from_record"),
    summarize=lambda adata: {"imputation": vars(result := STEP.get_result(adata)), "n_imputed": result.n_changed},
    summary_columns={"n_imputed": "Imputed entries"},
    describe_methods=import_lazily(__name__, "result.describe_methods"),
    citations={
        "Li and Li": "Li WV, Li JJ (2018). An accurate and robust imputation method scImpute for single-cell RNA-seq "
        "data. Nature Communications 9, 997.",
        "van Dijk et al.": "van Dijk D et al. (2018). Recovering gene interactions from single-cell data using data "
        "diffusion. Cell 174, 716-729.",
    },
    enabling_option="impute",
    run_button_label="Impute",
    views=(
        View(
            "imputation",
            "Imputation",
            "A zero is imputed only where its gene is clearly expressed in similar cells. The method was validated "
            "on a copy of the data, against held-out counts, simulated differential expression and silent genes. "
            "Each pair of plots shows the data before and after.",
            import_lazily(__name__, "views.build_parts"),
            sort_key=4,
            controls=("method", "threshold", "labels"),
            view_options={
                "kind": OptionSpec(CHART_KINDS[0], str, "What to show.", choices=CHART_KINDS, label="Show"),
                "first": OptionSpec("", str, _NAME_HELP, label="First"),
                "second": OptionSpec("", str, _NAME_HELP, label="Second"),
            },
        ),
    ),
)
