"""A job's options under their flat names, as flags, notebooks and parameter files give them."""

from collections.abc import Mapping
from typing import Any

from dropkit.core.option_spec import OptionSpec, reject_unknown_options
from dropkit.engine.step import Step
from dropkit.workflow.tasks import TASKS, Task


def get_all_specs() -> dict[str, OptionSpec]:
    return {name: spec for task in TASKS.values() for name, spec in task.get_specs().items()}


class JobOptions:
    """Validated and immutable. Each option is an attribute."""

    def __init__(self, **given: Any) -> None:
        specs = get_all_specs()
        reject_unknown_options(given, specs)
        self._values = {name: spec.validate(name, given.get(name)) for name, spec in specs.items()}

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["_values"][name]
        except KeyError:
            raise AttributeError(name) from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, JobOptions) and self._values == other._values

    def with_changes(self, changes: Mapping[str, Any]) -> JobOptions:
        return JobOptions(**{**self._values, **changes})

    def get_step_options(self, step: Step) -> Any:
        return step.options(**{name: self._values[flat_name] for name, flat_name in step.get_flat_names().items()})

    def to_dict(self) -> dict[str, Any]:
        """Return the values as types that JSON, YAML and papermill accept."""
        return {name: list(value) if isinstance(value, tuple) else value for name, value in self._values.items()}

    def get_changed(self, task: Task) -> dict[str, Any]:
        """Return the values that differ from the defaults and affect the outputs of `task`."""
        values = self.to_dict()
        return {
            name: values[name]
            for name, spec in task.get_specs().items()
            if name not in ("n_jobs", "overwrite") and self._values[name] != spec.default
        }
