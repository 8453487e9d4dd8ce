"""Droplets that hold two cells."""

from dataclasses import dataclass

from dropkit.charts.palette import RED
from dropkit.core.option_spec import option
from dropkit.core.options import StepOptions
from dropkit.engine.step import Exclusion, Step, View, import_lazily
from dropkit.steps.embedding import CLUSTER


@dataclass(frozen=True, kw_only=True)
class DoubletOptions(StepOptions):
    rate: float | None = option(
        None,
        float,
        "Fraction of the cells that are doublets. If not given, it is fitted, with a prior of 0.8% per 1,000 cells.",
        min_value=1e-4,
        max_value=0.5,
        label="Doublet rate",
    )
    threshold: float = option(
        0.3,
        float,
        "A cell with at least this probability is a doublet.",
        min_value=1e-6,
        max_value=1,
        label="Threshold",
    )


STEP = Step(
    name="doublets",
    options=DoubletOptions,
    requires=(f"obs/{CLUSTER}",),
    provides=("obs/is_doublet",),
    list_inputs=import_lazily(__name__, "run.list_inputs"),
    get_skip_reason=import_lazily("dropkit.steps", "cells.get_cleaning_skip_reason"),
    is_optional=True,
    run=import_lazily(__name__, "run.run_doublets"),
    exclusions=(Exclusion("doublets", "Doublet", "as doublets", lambda obs: obs["is_doublet"], RED),),
    describe_methods=import_lazily(__name__, "run.describe_methods"),
    summary_columns={"n_doublets": "Doublets", "pct_doublets": "% doublets"},
    views=(
        View(
            "doublets",
            "Doublets",
            "A classifier is trained to separate the cells from sums of two cells, and gives each cell a doublet "
            "probability. The threshold is low, because a retained doublet does more harm than a removed singlet.",
            import_lazily(__name__, "charts.build_parts"),
            controls=("doublets_threshold", "doublets_rate"),
            sort_key=1,
        ),
    ),
)
