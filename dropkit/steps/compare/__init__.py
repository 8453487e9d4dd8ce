"""A comparison of all callers, and of the clusters that each keeps or loses."""

from dataclasses import dataclass

from dropkit.core.option_spec import option
from dropkit.core.options import StepOptions
from dropkit.engine.step import Step, View, import_lazily
from dropkit.steps import callers
from dropkit.steps.embedding import CLUSTER


@dataclass(frozen=True, kw_only=True)
class CompareOptions(StepOptions):
    programmes: tuple[int, ...] = option(
        (5, 7, 9), int, "Numbers of cNMF programmes to try; the most stable is used.", is_list=True, min_value=2
    )
    restarts: int = option(30, int, "cNMF restarts for each number of programmes.", min_value=4)
    gene_sets: str | None = option(None, str, "Gene sets to score: a .gmt file, or a table of set, gene.", is_path=True)


STEP = Step(
    name="compare",
    options=CompareOptions,
    option_prefix="",
    # It compares dropkit's own calls, so adopting a caller or a manual edit does not make it stale.
    requires=(f"obs/{callers.ANY_CALLER}", f"obs/{CLUSTER}"),
    list_inputs=import_lazily(__name__, "run.list_inputs"),
    run=import_lazily(__name__, "run.run_compare"),
    read_result=import_lazily(__name__, "run.CompareResult.from_record"),
    describe_methods=import_lazily(__name__, "run.describe_methods"),
    citations={
        **callers.CITATIONS,
        "Kotliar et al.": "Kotliar D et al. (2019). Identifying gene expression programs of cell-type identity and "
        "cellular activity with single-cell RNA-Seq. eLife 8, e43803.",
    },
    run_button_label="Compare",
    views=(
        View(
            "compare",
            "What each caller keeps",
            "The clusters cover every barcode that any caller keeps. To assess a disputed cluster, check its "
            "markers: a cell type has its own, dying cells are mostly mitochondrial, and ambient RNA has few counts "
            "and no markers. sc-UniFrac ranges from 0, for equal cluster proportions, to 1.",
            import_lazily(__name__, "views.build_parts"),
            controls=("expected_cells", "lower", "resolution", "imports", "adopt", "combine"),
            selectable_chart="embedding",
        ),
    ),
)
