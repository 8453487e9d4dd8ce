"""One input and its options, taken through the steps of a task. Commands, notebooks and widgets all use this."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from anndata import AnnData

from dropkit.core.counts import get_cell_mask
from dropkit.core.errors import FORMAT_VERSION, InputError, check_format
from dropkit.core.options import StepOptions
from dropkit.core.parallel import limit_threads, map_parallel
from dropkit.core.records import list_records
from dropkit.core.summary import Summary
from dropkit.engine import runner
from dropkit.engine.provenance import hash_values
from dropkit.engine.step import Step
from dropkit.engine.workspace import OperationScope, Workspace
from dropkit.io.atomic import reserve_temporary_path
from dropkit.io.paths import PathLike, ensure_writable_directory, validate_name
from dropkit.workflow.conflicts import check_manual_edits, check_sample
from dropkit.workflow.job_options import JobOptions, get_all_specs
from dropkit.workflow.migrations import open_workspace
from dropkit.workflow.parameter_files import migrate_options, read_parameter_file
from dropkit.workflow.sample_outputs import SampleOutputs
from dropkit.workflow.saved_options import OptionHistory, find_saved_parameters, is_of_other_sample
from dropkit.workflow.saving import check_parameter_file, commit_outputs
from dropkit.workflow.source import Source
from dropkit.workflow.tasks import get_task, list_steps


class Job:
    """Runs each step when it is first needed, and again only when its input or options have changed.

    `source` is a path, an AnnData, or None for simulated demo data. `task` is "clean", "qc", "run", "impute" or
    "compare", as on the command line, and the keywords are any of that command's options. They override the options
    of any results that an AnnData holds. `run()` returns the results, and `save()` also writes the files.
    """

    def __init__(
        self, source: PathLike | AnnData | None, output_dir: PathLike = ".", task: str = "run", **options: Any
    ) -> None:
        self.task = get_task(task)
        self.output_dir = Path(output_dir).expanduser()
        self.options = JobOptions(**options)
        self.source = Source.from_argument(source)
        self._workspace: Workspace | None = None
        self._operations = OperationScope()
        if self.source.adata is not None:
            self.adopt_stored_options()
            self.set_options(**options)
        self.history = OptionHistory(self.options)

    @classmethod
    def from_parameters(cls, task: str, parameters: Mapping[str, Any]) -> Self:
        """Return the job that a notebook's `parameters` cell describes."""
        check_format(version := parameters.get("format_version", FORMAT_VERSION), "The parameter file")
        options = migrate_options({name: parameters[name] for name in get_all_specs() if name in parameters}, version)
        return cls(parameters.get("input_path") or None, parameters.get("output_dir") or ".", task, **options)

    def adopt_stored_options(self) -> None:
        """Set the options to those of the results in the AnnData.

        The first step's `layer` and `seed` apply. Of any other shared option, the first non-default value does.
        """
        changes: dict[str, Any] = {}
        for step in (step for step in list_steps() if step.find_record(self.adata)):
            options = step.read_options(self.adata)
            for name, flat_name in step.get_flat_names().items():
                is_default = (
                    name not in StepOptions.get_specs() and changes.get(flat_name) == options.get_specs()[name].default
                )
                if name != "n_jobs" and (flat_name not in changes or is_default):
                    changes[flat_name] = getattr(options, name)
        self.set_options(**changes)

    def replace_with(self, other: Job) -> None:
        """Take over the input, options and results of `other`, for the views that hold this job."""
        vars(self).update(vars(other))

    def set_options(self, **changes: Any) -> None:
        self.options = self.options.with_changes(changes)

    @property
    def input_path(self) -> Path | None:
        return self.source.path

    @property
    def name(self) -> str:
        return validate_name(self.options.name or self.source.name)

    def get_output_path(self, suffix: str, directory: Path | None = None) -> Path:
        return (directory or self.output_dir) / f"{self.name}_{suffix}"

    @property
    def workspace(self) -> Workspace:
        """The input's workspace, configured for the current options."""
        if self._workspace is None:
            adata = self.source.load_adata(self.task, self.options)
            self._workspace = open_workspace(adata, self.output_dir if self.input_path else None)
            self._workspace.operations = self._operations
            if self.input_path:
                self._discard_stored_results(self._workspace)
        self._workspace.layer = self.options.layer
        self._workspace.disabled_steps = dict.fromkeys(self.options.skip, "it is named in the option skip")
        return self._workspace

    def _discard_stored_results(self, workspace: Workspace) -> None:
        """A job on a file recomputes its steps, since the file's results may be from another release."""
        names = [step.name for step in workspace.steps]
        steps = [
            step
            for step in workspace.steps[names.index(self.task.steps[0].name) :]
            if step.find_record(workspace.adata)
        ]
        workspace.layer = self.options.layer
        with workspace.begin_operation():
            for step in filter(workspace.has_record, steps):
                runner.remove_result(workspace.adata, step)

    @property
    def adata(self) -> AnnData:
        return self.workspace.adata

    def begin_operation(self) -> AbstractContextManager[Any]:
        """Group calls during which the AnnData is not edited from outside, so that it is checked only once."""
        return self._operations.begin()

    def _find_deriving_step(self, step: Step | None) -> Step | None:
        """Return the step that builds the AnnData on which `step` runs, or None if it runs on the input."""
        names = [item.name for item in self.task.steps]
        if step is not None and step.name not in names:
            return None
        earlier_steps = self.task.steps[: None if step is None else names.index(step.name)]
        return next((item for item in earlier_steps if item.derivation), None)

    def _get_derived_key(self, deriving_step: Step) -> tuple[Any, ...]:
        return self.task.name, deriving_step.find_record(self.adata).get("key")

    def get_workspace(self, step: Step | None) -> Workspace:
        """Return the workspace that holds the results of `step` or, for None, of the end of the task."""
        parent = self.workspace
        if (deriving_step := self._find_deriving_step(step)) is None:
            return parent
        derivation = deriving_step.derivation
        assert derivation is not None

        def derive_workspace() -> Workspace:
            if reason := derivation.get_skip_reason(parent.adata):
                raise InputError(f"{reason[0].upper()}{reason[1:]}.")
            adata, layer = derivation.build(parent)
            workspace = Workspace(adata, parent.steps, parent.spill_directory)
            workspace.layer = layer
            return workspace

        return parent.get_cached("derived", self._get_derived_key(deriving_step), derive_workspace)

    @property
    def cells(self) -> AnnData:
        """The AnnData at the end of the task: the clean cells, or the imputed ones."""
        with self.begin_operation():
            self.run()
            return self.get_workspace(None).adata

    def _get_step_options(self, workspace: Workspace, step: Step) -> Any:
        return replace(self.options.get_step_options(step), layer=workspace.layer)

    def is_enabled(self, step: Step) -> bool:
        return step.enabling_option not in self.task.get_specs() or getattr(self.options, step.enabling_option)

    def get_skip_reason(self, step: Step) -> str:
        """Return why the task skips `step`, or "" if it does not. The quick steps must be up to date."""
        if not self.is_enabled(step):
            return f"the option {step.enabling_option} is off"
        if (deriving_step := self._find_deriving_step(step)) and deriving_step.derivation:
            return deriving_step.derivation.get_skip_reason(self.adata)
        return self.workspace.get_skip_reason(step)

    def has_result(self, step: Step) -> bool:
        """Test whether `step` has a result for the current input, even with other options. Nothing is computed."""
        if deriving_step := self._find_deriving_step(step):
            is_derived = self.workspace.is_cached("derived", self._get_derived_key(deriving_step))
            if not (is_derived and self.is_current(deriving_step)):
                return False
        return self.get_workspace(step).has_result(step)

    def is_current(self, step: Step) -> bool:
        """Test whether the stored result of `step` matches the input and options. Nothing is computed."""
        with self.begin_operation():
            if not self.has_result(step):
                return False
            workspace = self.get_workspace(step)
            with workspace.begin_operation():
                steps = runner.add_providers(workspace, [step]).values()
                return all(
                    runner.has_matching_key(workspace, item, self._get_step_options(workspace, item)) for item in steps
                )

    def update_results(self, slow_steps: Sequence[Step] = ()) -> None:
        """Bring the task's quick steps, and `slow_steps`, up to date."""
        with self.begin_operation() as cache:
            request = self.task.name, self.options, {step.name for step in slow_steps}
            done = cache.get("updated")
            if done and done[:2] == request[:2] and request[2] <= done[2]:
                return
            cache.pop("updated", None)
            steps = [*(step for step in self.task.steps if not step.is_slow), *slow_steps]
            on_input = [step for step in steps if not self._find_deriving_step(step)]
            with self.workspace.roll_back_on_error():
                self._run_steps(self.workspace, on_input)
                if on_derived := [step for step in steps if step not in on_input and not self.get_skip_reason(step)]:
                    self._run_steps(self.get_workspace(None), on_derived)
            cache["updated"] = request

    def _run_steps(self, workspace: Workspace, steps: list[Step]) -> None:
        if steps:
            runner.run_steps(workspace, steps, partial(self._get_step_options, workspace))

    def get_result(self, step: Step) -> Any:
        """Bring `step` up to date, and return its result."""
        with self.begin_operation():
            self.update_results([step] if step.is_slow else [])
            return step.get_result(self.get_workspace(step).adata)

    def list_completed_steps(self, run_slow_steps: bool = True) -> list[Step]:
        """Update the task's steps, and return those that have a result. A slow step may keep an earlier one."""
        with self.begin_operation():
            self.update_results([step for step in self.task.steps if step.is_slow and run_slow_steps])
            steps = (step for step in self.task.steps if not self.get_skip_reason(step))
            return [step for step in steps if run_slow_steps or not step.is_slow or self.has_result(step)]

    def list_findings(self, run_slow_steps: bool = True) -> list[Summary]:
        """Return the results to show, starting with that of the task's primary step."""
        with self.begin_operation():
            steps = self.list_completed_steps(run_slow_steps)
            steps = [step for step in steps if step.has_findings and step not in self.task.hidden_steps]
            steps.sort(key=lambda step: step is not self.task.primary_step)
            return [step.get_result(self.get_workspace(step).adata) for step in steps]

    def run(self) -> list[Summary]:
        """Bring every step of the task up to date, and return their results."""
        return self.list_findings()

    def save(self, *writers: Callable[[Job, Path], object], with_parameters: bool = False) -> list[Path]:
        """Run the task and write its files, as the command does. Each of `writers` adds files to a given directory."""
        ensure_writable_directory(self.output_dir)
        with self.begin_operation():
            outputs = self.get_outputs()
            # These are checked again when the files are committed. Here they spare the user a wasted analysis.
            check_sample(outputs, [], self.options.overwrite)
            check_manual_edits(outputs, self.task, self.options, self.history)
            if with_parameters:
                check_parameter_file(outputs, self.task, self.options, self.history)
            findings = self._summarize_findings()
            with reserve_temporary_path(self.output_dir) as directory:
                directory.mkdir()
                with limit_threads(2):  # the writers mostly wait for the disk or the render worker
                    list(map_parallel(lambda write: write(self, directory), [self.task.write_outputs, *writers]))
                return commit_outputs(
                    directory, outputs, self.task, findings, self.options, self.history, with_parameters
                )

    def _summarize_findings(self) -> dict[str, Any]:
        findings: dict[str, Any] = {}
        for step in self.list_completed_steps():
            findings |= step.get_summary(self.get_workspace(step).adata)
        metadata = list_records(self.adata).get("input", {})
        return findings | {
            "messages": [message for result in self.run() for message in result.messages],
            "notes": list(metadata.get("notes", [])),
            "input": str(metadata.get("path", "")),
            "options": self.options.get_changed(self.task),
            "calls": hash_values(get_cell_mask(self.adata)),
        }

    def get_outputs(self, directory: Path | None = None) -> SampleOutputs:
        counts = self.workspace.get_counts(allow_normalised=self.task.accepts_tpm and bool(self.options.gene_lengths))
        return SampleOutputs(directory or self.output_dir, self.name, counts, self.adata.shape, self.input_path)

    def has_unsaved_changes(self) -> bool:
        return self.options.get_changed(self.task) != self.history.baseline.get_changed(self.task)

    def load_saved_options(self) -> None:
        """Apply the options that were saved for this sample in the output directory, and note the outcome."""
        self.history.notes = []
        if (path := find_saved_parameters(self.output_dir, self.name, self.task)) is None:
            return
        previous = self.options
        try:
            self.set_options(
                **read_parameter_file(path)
            )  # first, since `layer` decides which counts identify the sample
            if is_of_other_sample(self.get_outputs(), path):
                raise InputError(f"{path.name} belongs to another sample.")
        except InputError as error:
            self.options = previous
            self.history.notes = [f"The saved options were not used. {error}"]
        else:
            self.history.record_options(self.options, path)
            self.history.notes = [f"Using the options saved in {path.name}. Delete it to use the parameters cell."]
