"""The declaration of a step. Flags, notebook cells, views, report sections and cohort columns derive from it.

A slot is a path in the AnnData, such as "obs/is_cell" or "layers/clean". Imports no large library.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from operator import attrgetter
from typing import Any

from dropkit.core.errors import InputError
from dropkit.core.option_spec import Options, OptionSpec
from dropkit.core.options import StepOptions

SLOT_GROUPS = ("obs", "var", "layers", "obsm", "obsp", "uns")


def import_lazily(package: str, name: str) -> Callable[..., Any]:
    """Return the function "module.name" of `package`, imported on its first call so that `--help` stays fast."""
    module, _, function = name.partition(".")
    return lambda *arguments: attrgetter(function)(import_module(f"{package}.{module}"))(*arguments)


@dataclass(frozen=True)
class StepOutput:
    """What a step computed. The runner stores all of it or none.

    `record` goes to `uns["dropkit"][name]`. These of its keys have a meaning beyond the step: "headline", "messages"
    and "figures" (statistics by name) are its findings, and "concerns" maps "fail", "warn" or "pass" to messages
    for the sample's verdict.
    """

    record: dict[str, Any]
    obs: Mapping[str, Any] = field(default_factory=dict)
    var: Mapping[str, Any] = field(default_factory=dict)
    layers: Mapping[str, Any] = field(default_factory=dict)
    obsm: Mapping[str, Any] = field(default_factory=dict)
    obsp: Mapping[str, Any] = field(default_factory=dict)
    uns: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Exclusion:
    """A class of barcodes that a step excludes from the kept cells.

    The first matching exclusion classifies a barcode. A later step's exclusion replaces one of the same `name`.
    """

    name: str  # its barcode count is the statistic "n_<name>"
    label: str  # in legends, tables and obs["barcode_class"]
    description: str  # completes "N were excluded ..." in the Methods paragraph
    select: Callable[[Any], Any]  # obs -> Boolean mask
    color: str = ""  # by default the next unused colour


@dataclass(frozen=True)
class View:
    """One section of the report, and the equivalent live widget.

    `build_parts(workspace, view_state)` returns named charts, tables and HTML fragments. `view_state` holds the values
    of `view_options` and the "selection" of rows. It is empty in a report.
    """

    name: str
    title: str
    description: str
    build_parts: Callable[..., dict[str, Any]]
    controls: tuple[str, ...] = ()  # step options, by flat name
    view_options: Mapping[str, OptionSpec] = field(default_factory=dict)  # options that affect only the display
    selectable_chart: str = ""  # the part whose barcodes can be selected, then kept or dropped
    sort_key: int = 0  # views are ordered by this, and then by step


@dataclass(frozen=True)
class Derivation:
    """Builds the second AnnData, on which the later steps of a task run."""

    build: Callable[..., tuple[Any, str | None]]  # (workspace) -> the AnnData, and the layer that holds its counts
    get_skip_reason: Callable[..., str]  # (adata) -> why it cannot be built, or ""


@dataclass(frozen=True, kw_only=True, eq=False)
class Step:
    name: str  # the key of its record
    options: type[Options]
    run: Callable[..., StepOutput]  # (workspace, options)
    requires: tuple[str, ...] = ()  # slots; their providers run first, and their keys are part of this step's key
    provides: tuple[str, ...] = ()  # slots that other steps may require
    # (workspace, options) -> other values and files that it depends on, such as columns that users may edit
    list_inputs: Callable[..., list[Any]] = lambda workspace, options: []
    get_skip_reason: Callable[..., str] = lambda workspace: ""  # why it does not apply to this input, or ""
    exclusions: tuple[Exclusion, ...] = ()
    corrected_layer: str = ""  # a layer that it provides, which replaces X in the clean cells
    derivation: Derivation | None = None
    is_optional: bool = False  # whether the `skip` option can name it
    enabling_option: str = ""  # an option that must be true for it to run, in tasks that have the option
    run_button_label: str = ""  # marks a slow step, which live views run only on request
    option_prefix: str | None = None  # of its options' flat names; by default "<name>_"
    has_findings: bool = True  # whether its result is shown at the top of the report
    read_result: Callable[..., Any] | None = None  # (adata); by default its record's headline, figures and messages
    summarize: Callable[..., dict[str, Any]] | None = None  # (adata) -> entries of summary.json; by default its figures
    describe_methods: Callable[..., str] = lambda adata: ""  # its sentences in the Methods paragraph
    citations: Mapping[str, str] = field(default_factory=dict)  # references, by the text that cites them
    views: tuple[View, ...] | None = None  # by default its result, and a histogram of each numeric column
    summary_columns: Mapping[str, str] = field(default_factory=dict)  # statistics for the cohort table, with titles

    @property
    def is_slow(self) -> bool:
        return bool(self.run_button_label)

    def get_flat_names(self) -> dict[str, str]:
        """Return each option's name as a flag or parameter, where two steps' `threshold` must not collide."""
        prefix = f"{self.name}_" if self.option_prefix is None else self.option_prefix
        return {name: name if name in StepOptions.get_specs() else prefix + name for name in self.options.get_specs()}

    def get_flat_specs(self) -> dict[str, OptionSpec]:
        specs = self.options.get_specs()
        return {flat_name: specs[name] for name, flat_name in self.get_flat_names().items()}

    def list_views(self) -> tuple[View, ...]:
        if self.views is not None:
            return self.views
        build_parts = import_lazily(__package__, "defaults.build_default_parts")
        controls = tuple(name for name in self.get_flat_specs() if name not in StepOptions.get_specs())
        title = self.name.replace("_", " ").capitalize()
        description = self.options.__doc__ or ""
        return (View(self.name, title, description, lambda workspace, _: build_parts(workspace.adata, self), controls),)

    def find_record(self, adata: Any) -> dict[str, Any]:
        """Return the step's record, which is empty if the step has not run."""
        return adata.uns.get("dropkit", {}).get(self.name, {})

    def read_record(self, adata: Any) -> dict[str, Any]:
        if not (record := self.find_record(adata)):
            raise InputError(f"This needs the results of the {self.name} step, which has not been run. Run it first.")
        return record

    def read_options(self, adata: Any) -> Any:
        """Return the options of the stored result, or the defaults if there is none."""
        return self.options(**self.find_record(adata).get("options", {}))

    def get_result(self, adata: Any) -> Any:
        if self.read_result:
            return self.read_result(adata)
        return import_lazily(__package__, "defaults.StepResult.from_record")(adata, self)

    def get_summary(self, adata: Any) -> dict[str, Any]:
        return self.summarize(adata) if self.summarize else dict(self.read_record(adata).get("figures", {}))
