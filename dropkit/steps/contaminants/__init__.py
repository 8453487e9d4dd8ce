"""The cell-type markers that the ambient RNA carries into other cell types."""

from dropkit.core.options import StepOptions
from dropkit.engine.step import Step, View, import_lazily
from dropkit.steps.embedding import CLUSTER

STEP = Step(
    name="contaminants",
    options=StepOptions,
    requires=(f"obs/{CLUSTER}",),
    run=import_lazily(__name__, "run.run_contaminants"),
    has_findings=False,
    views=(
        View(
            "contaminants",
            "Contaminants",
            "The top ambient genes are expressed in every cell, so they rarely mislead. These genes can: each is a "
            "marker of one cluster, and is abundant enough in the ambient RNA to be detected in others.",
            import_lazily(__name__, "run.build_parts"),
            sort_key=1,
        ),
    ),
)
