"""Filtering: the filter summary, and the second AnnData, which holds only the kept cells."""

from dataclasses import replace

from dropkit.core.options import StepOptions
from dropkit.engine.step import Derivation, Step, View, import_lazily

STEP = Step(
    name="account",  # users read the verdict of the clean cells from uns["dropkit"]["account"]
    options=StepOptions,
    requires=("obs/barcode_class",),
    list_inputs=import_lazily(__name__, "run.list_skipped_steps"),
    run=import_lazily(__name__, "run.run_filter"),
    derivation=Derivation(
        import_lazily(__name__, "cells.build_clean_cells"), import_lazily(__name__, "cells.explain_no_clean_cells")
    ),
    read_result=import_lazily(__name__, "run.FilterResult.from_record"),
    summary_columns={"n_clean": "Clean cells"},
    views=(
        View(
            "account",
            "Filter summary",
            "The barcodes that each filter excluded.",
            import_lazily(__name__, "run.build_parts"),
            controls=("skip",),
            sort_key=3,
        ),
    ),
)
# The same step for a task that selects the called cells and leaves their counts unchanged.
CALLED_CELLS_STEP = replace(
    STEP,
    derivation=Derivation(
        import_lazily(__name__, "cells.build_called_cells"), import_lazily(__name__, "cells.explain_no_called_cells")
    ),
    has_findings=False,
    summarize=lambda adata: {},
    summary_columns={},
    views=(),
)
