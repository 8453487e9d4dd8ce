"""The droplet model of each library: which barcodes are empty, and the ambient profile."""

from dataclasses import dataclass

from dropkit.core.option_spec import option
from dropkit.core.options import StepOptions
from dropkit.engine.step import Step, import_lazily

DROPLET_CLASS = "dropkit_droplet_class"  # obs columns: a reason, ...
DROPLET_SCORE = "dropkit_droplet_score"  # the probability of a cell, ...
COMPONENT = "dropkit_component"  # the mixture component of a non-empty barcode, or -1, ...
LIBRARY = "dropkit_library"  # and the library


@dataclass(frozen=True, kw_only=True)
class DropletOptions(StepOptions):
    libraries: str | None = option(
        None, str, "An obs column of libraries to fit separately. Detected from the barcodes if not given."
    )


STEP = Step(
    name="droplets",
    options=DropletOptions,
    option_prefix="",
    requires=("obs/total_counts",),
    provides=(f"obs/{DROPLET_CLASS}",),
    list_inputs=lambda workspace, options: [workspace.adata.obs.get(options.libraries)],
    run=import_lazily(__name__, "run.run_droplets"),
    has_findings=False,
    views=(),
)
