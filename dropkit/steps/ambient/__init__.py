"""Ambient RNA removal."""

from dataclasses import dataclass

from dropkit.core.option_spec import OptionSpec, option
from dropkit.core.options import StepOptions
from dropkit.engine.step import Step, View, import_lazily
from dropkit.steps.embedding import SUBCLUSTER


@dataclass(frozen=True, kw_only=True)
class AmbientOptions(StepOptions):
    check: bool = option(True, bool, "Add simulated ambient RNA to a copy of the cells, and measure its removal.")


STEP = Step(
    name="ambient",
    options=AmbientOptions,
    requires=(f"obs/{SUBCLUSTER}",),
    provides=("layers/clean",),
    list_inputs=import_lazily(__name__, "run.list_inputs"),
    get_skip_reason=import_lazily("dropkit.steps", "cells.get_cleaning_skip_reason"),
    is_optional=True,
    run=import_lazily(__name__, "run.run_ambient"),
    corrected_layer="clean",
    describe_methods=import_lazily(__name__, "run.describe_methods"),
    summary_columns={"pct_removed": "% RNA removed"},
    views=(
        View(
            "ambient",
            "Ambient RNA",
            "Each droplet holds RNA from lysed cells, and molecules that were swapped between barcodes. Both are "
            "estimated from the genes that a cluster does not express, and subtracted in integer counts.",
            import_lazily(__name__, "charts.build_parts"),
            view_options={
                "gene": OptionSpec("", str, "A gene to plot by cluster. Empty for the most corrected.", label="Gene")
            },
            sort_key=1,
        ),
    ),
)
