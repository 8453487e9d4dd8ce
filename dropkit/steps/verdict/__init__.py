"""Each barcode's final class, from the exclusions that all earlier steps declare, and the sample's verdict."""

from dropkit.core.options import StepOptions
from dropkit.engine.step import Step, import_lazily
from dropkit.steps.embedding import CLUSTER

STEP = Step(
    name="verdict",
    options=StepOptions,
    requires=(f"obs/{CLUSTER}",),
    provides=("obs/barcode_class",),
    list_inputs=import_lazily(__name__, "run.list_inputs"),
    run=import_lazily(__name__, "run.run_verdict"),
    read_result=import_lazily(__name__, "result.VerdictResult.from_record"),
    summarize=import_lazily(__name__, "run.summarize_verdict"),
    describe_methods=import_lazily(__name__, "run.describe_methods"),
    summary_columns={
        "n_cells": "Cells",
        "median_counts": "Median counts",
        "median_genes": "Median genes",
        "pct_ambient": "% ambient",
        "median_pct_mito": "% mitochondrial",
    },
    views=(),
)
