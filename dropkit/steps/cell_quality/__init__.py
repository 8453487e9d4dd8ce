"""Each cell's quality, relative to the healthy cells of its type."""

from dataclasses import dataclass

from dropkit.core.option_spec import option
from dropkit.core.options import StepOptions
from dropkit.engine.step import Step, View, import_lazily
from dropkit.steps.droplets import DROPLET_CLASS
from dropkit.steps.reasons import declare_exclusions

QUALITY_CLASS = "dropkit_quality_class"  # obs columns: a reason, ...
QUALITY_SCORE = "dropkit_quality_score"  # the probability of an intact cell, ...
IS_ATYPICAL = "dropkit_atypical"  # and whether it was kept in a high-mito or anucleate type


@dataclass(frozen=True, kw_only=True)
class CellQualityOptions(StepOptions):
    max_mito: float | None = option(
        None,
        float,
        "Percent mitochondrial above which a cell is dying. Estimated for each cell type if not given.",
        min_value=0,
        max_value=100,
        label="Dying above % mito",
    )


STEP = Step(
    name="cell_quality",
    options=CellQualityOptions,
    option_prefix="",
    requires=(f"obs/{DROPLET_CLASS}",),
    provides=(f"obs/{QUALITY_CLASS}",),
    run=import_lazily(__name__, "run.run_cell_quality"),
    exclusions=declare_exclusions(QUALITY_CLASS),
    has_findings=False,
    views=(
        View(
            "quality",
            "Cell quality",
            "Each cell is compared with the healthy cells of its type. A dying cell has a living type's genes and too "
            "much mitochondrial RNA. Debris lacks nuclear RNA, or is a small cell fragment. A type that is high in "
            "mitochondrial RNA throughout, and has its own markers, is kept.",
            import_lazily(__name__, "charts.build_parts"),
            controls=("max_mito",),
            selectable_chart="mito",
        ),
    ),
)
