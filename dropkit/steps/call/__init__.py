"""The cell calls: the automatic ones, and the user's manual edits on top of them."""

from dataclasses import dataclass, replace
from typing import Any

from dropkit.charts.palette import OLIVE
from dropkit.core.option_spec import OptionSpec, option
from dropkit.core.options import StepOptions
from dropkit.engine.step import Exclusion, Step, View, import_lazily
from dropkit.steps import callers
from dropkit.steps.cell_quality import QUALITY_CLASS
from dropkit.steps.reasons import declare_exclusions

METRICS = (
    "arcsinh_n_genes_by_counts",
    "arcsinh_total_counts",
    "n_genes_by_counts",
    "total_counts",
    "pct_counts_ambient",
    "pct_counts_mito",
)


@dataclass(frozen=True, kw_only=True)
class CallOptions(callers.CallerOptions):
    thresh_methods: tuple[str, ...] = option(
        ("auto",),
        str,
        "Source of the training labels: 'auto' for the droplet model, or a threshold per metric ('multiotsu' is "
        "the paper's).",
        is_list=True,
        choices=("auto", "multiotsu", "otsu", "li", "mean"),
        label="Training labels",
    )
    metrics: tuple[str, ...] = option(
        METRICS[:1], str, "Metrics to threshold, by column name.", is_list=True, short="-m"
    )
    directions: tuple[str, ...] = option(
        ("above",), str, "Side of each threshold that cells lie on.", is_list=True, choices=("above", "below")
    )
    thresholds: tuple[float, ...] = option(
        (), float, "One or two training thresholds on the first metric, in place of its method.", is_list=True
    )
    n_hvgs: int = option(2000, int, "Highly variable genes offered to the model.", min_value=1)
    alphas: tuple[float, ...] = option(
        (0.1,),
        float,
        "L1 ratios of the elastic-net penalty; cross-validation selects one.",
        is_list=True,
        min_value=0,
        max_value=1,
        short="-a",
    )
    n_iter: int = option(2000, int, "Maximum coordinate-descent sweeps at one lambda.", min_value=1, short="-i")
    penalty: float | None = option(None, float, "Lambda to use in place of the cross-validated one.", min_value=1e-12)
    score_cutoff: float = option(
        0.5, float, "A barcode with at least this score is a cell.", min_value=1e-6, max_value=1, label="Score cut-off"
    )
    adopt: tuple[str, ...] = option(("dropkit",), str, "Callers whose cells become is_cell.", is_list=True)
    combine: str = option("any", str, "Whether any or all adopted callers must keep a cell.", choices=("any", "all"))
    manual: dict[str, Any] | None = option(None, dict, "Manual edits: barcodes to keep or drop, and the sample's ID.")

    def __post_init__(self) -> None:
        """Reset the other callers' options where none is adopted, so that changing them leaves the calls current."""
        super().__post_init__()
        if self.adopt == ("dropkit",):
            for name, spec in callers.CallerOptions.get_specs().items():
                if name not in StepOptions.get_specs():
                    object.__setattr__(self, name, spec.default)

    @property
    def is_published_method(self) -> bool:
        """Whether dropkick's method runs as published, and so without dropkit's cell quality."""
        return self.thresh_methods != ("auto",)

    @property
    def uses_droplet_model(self) -> bool:
        """Whether the training labels come from the droplet model. Thresholds or other metrics replace it."""
        has_default_labels = (self.metrics, self.directions, self.thresholds) == (METRICS[:1], ("above",), ())
        return has_default_labels and not self.is_published_method


def _select_non_cells(obs: Any) -> Any:
    return ~obs["is_cell"].astype(bool)


STEP = Step(
    name="call",
    options=CallOptions,
    option_prefix="",
    requires=(f"obs/{QUALITY_CLASS}",),
    provides=("obs/is_cell",),
    list_inputs=import_lazily(__name__, "run.list_inputs"),
    run=import_lazily(__name__, "run.run_call"),
    exclusions=(
        *declare_exclusions("call_reason", _select_non_cells),
        Exclusion("dropped", "Dropped by user", "by the user's options or edits", _select_non_cells, OLIVE),
    ),
    has_findings=False,
    describe_methods=import_lazily(__name__, "methods.describe_methods"),
    citations={
        "Heiser et al.": "Heiser CN, Wang VM, Chen B, Hughey JJ, Lau KS (2021). Automated quality control and cell "
        "identification of droplet-based single-cell data using dropkick. Genome Research 31, 1742-1752.",
        **callers.CITATIONS,
    },
    views=(
        View(
            "calls",
            "Cells",
            "Each barcode has a reason for its call, and a score: the probability of an intact cell. The dashed "
            "lines are the dropkick paper's thresholds on detected genes; a simple cut would use the upper one.",
            import_lazily(__name__, "views.build_call_parts"),
            controls=("score_cutoff", "thresh_methods"),
            view_options={
                "color": OptionSpec("", str, "The score, a numeric column of obs, or a gene.", label="Colour by")
            },
            selectable_chart="scores",
            sort_key=-1,
        ),
        View(
            "paths",
            "Gene model",
            "dropkick's sparse logistic model learns which genes separate cells from empty droplets. A positive "
            "coefficient indicates a cell. A larger lambda keeps fewer genes.",
            import_lazily(__name__, "views.build_path_parts"),
            controls=("alphas",),
            view_options={"search": OptionSpec("", str, "Highlight one gene's path.", label="Gene")},
            sort_key=2,
        ),
    ),
)
# The same step for tasks that need empty droplets, and reject a filtered matrix instead of checking its cells.
RAW_MATRIX_STEP = replace(STEP, run=import_lazily(__name__, "run.run_call_on_raw_matrix"))
