"""Other cell callers, and calls imported from other programs."""

from dataclasses import dataclass

from dropkit.core.option_spec import option
from dropkit.core.options import StepOptions
from dropkit.engine.step import Step, import_lazily

CALLERS = ("cellranger", "cellranger2", "cellranger3", "knee", "emptydrops", "bivariate")
ANY_CALLER = "dropkit_any_caller"  # obs column: whether any of these callers keeps the barcode
CITATIONS = {
    "Lun et al.": "Lun ATL et al. (2019). EmptyDrops: distinguishing cells from empty droplets in droplet-based "
    "single-cell RNA sequencing data. Genome Biology 20, 63."
}


@dataclass(frozen=True, kw_only=True)
class CallerOptions(StepOptions):
    expected_cells: int | None = option(
        None,
        int,
        "Cell Ranger: expected cells. If not given, 3,000 in versions 2 and 3, and estimated in the current one.",
        min_value=1,
    )
    chip: str | None = option(
        None,
        str,
        "Cell Ranger: read from a 10x .h5 if not given, or else next_gem.",
        choices=("next_gem", "gem_x", "lt"),
    )
    probe_barcodes: int = option(1, int, "Cell Ranger: the probe barcodes of a multiplexed Flex run.", min_value=1)
    lower: float = option(100.0, float, "EmptyDrops and knee: totals up to this are assumed empty.", min_value=0)
    retain: float | None = option(
        None, float, "EmptyDrops: keep totals of at least this; the knee if not given.", min_value=0
    )
    fdr: float = option(0.001, float, "EmptyDrops: false discovery rate.", min_value=0, max_value=1)
    emptydrops_alpha: float | None = option(
        None,
        float,
        "EmptyDrops: Dirichlet alpha, or 0 to estimate it as before version 1.28. Infinite if not given.",
        min_value=0,
    )
    n_simulations: int = option(10_000, int, "Monte Carlo droplets for EmptyDrops and Cell Ranger.", min_value=1)
    knee_bounds: tuple[float, ...] = option((), float, "Lowest and highest total to search for the knee.", is_list=True)
    knee_point: str = option("inflection", str, "Where the knee caller cuts.", choices=("inflection", "knee"))
    min_counts: float | None = option(None, float, "Bivariate caller: lowest total; the inflection if not given.")
    imports: tuple[str, ...] = option(
        (),
        str,
        "Other callers' cells as NAME=PATH: a barcode list, a table of calls, a filtered matrix or a caller's output.",
        is_list=True,
        is_path=True,
    )


@dataclass(frozen=True, kw_only=True)
class AllCallerOptions(CallerOptions):
    callers: tuple[str, ...] = option(CALLERS, str, "Callers to compare with dropkit.", is_list=True, choices=CALLERS)


STEP = Step(
    name="callers",
    options=AllCallerOptions,
    option_prefix="",
    provides=(f"obs/{ANY_CALLER}",),
    list_inputs=import_lazily(__name__, "run.list_inputs"),
    run=import_lazily(__name__, "run.run_callers"),
    run_button_label="Run the callers",
    has_findings=False,
    views=(),
)
