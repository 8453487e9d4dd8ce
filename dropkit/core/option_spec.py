"""Declaration, validation and documentation of options."""

import inspect
import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from typing import Any, Self

from dropkit.core.errors import InputError, format_names

_BOOLEAN_VALUES = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
_TYPE_NAMES = {int: "a whole number", float: "a number", bool: "true or false", str: "text", dict: "a mapping"}


@dataclass(frozen=True)
class OptionSpec:
    """The type, default, bounds and help text of one option, shared by all interfaces."""

    default: Any
    kind: type
    help: str
    is_list: bool = False
    choices: tuple[str, ...] = ()
    min_value: float = -math.inf
    max_value: float = math.inf
    short: str = ""
    is_path: bool = False
    label: str = ""  # in the views; made from the name if not given

    def validate(self, name: str, value: Any) -> Any:
        """Return `value` in canonical form, or raise `InputError`."""
        if value is None:
            return self.default
        if not self.is_list:
            return self._validate_item(name, value)
        is_sequence = isinstance(value, Iterable) and not isinstance(value, str)
        checked = tuple(self._validate_item(name, item) for item in (value if is_sequence else [value]))
        return checked or self.default

    def parse_text(self, text: str) -> Any:
        """Split `text` from a control or a sample sheet into unvalidated values."""
        if not self.is_list:
            return text.strip() or None
        # Paths may hold spaces, so they are parted only by semicolons, or where the next NAME= begins.
        return [
            part
            for part in re.split(r"\s*;\s*|[\s,]+(?=[\w.+-]+=)" if self.is_path else r"[\s,;]+", text.strip())
            if part
        ]

    def _validate_item(self, name: str, value: Any) -> Any:
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        try:
            checked = _convert_value(self.kind, value)
        except TypeError, ValueError, KeyError, OverflowError:
            raise InputError(f"Option {name} must be {_TYPE_NAMES[self.kind]}, not {value!r}.") from None
        if self.choices and checked not in self.choices:
            raise InputError(f"Option {name} must be one of {format_names(self.choices, 10)}, not {value!r}.")
        if self.kind in (int, float) and not self.min_value <= checked <= self.max_value:
            limit = (
                f"at least {self.min_value:g}"
                if self.max_value == math.inf
                else f"from {self.min_value:g} to {self.max_value:g}"
            )
            raise InputError(f"Option {name} must be {limit}, not {value!r}.")
        return checked


def _convert_value(kind: type, value: Any) -> Any:
    if kind is bool:
        return _BOOLEAN_VALUES[str(value).lower()]
    if kind is int:
        if float(value) != int(float(value)):
            raise ValueError(value)
        return int(float(value))
    if kind is dict:  # a reopened result has arrays where the lists were
        return {key: item.tolist() if hasattr(item, "tolist") else item for key, item in dict(value).items()}
    return kind(value)


def reject_unknown_options(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            suggestions = get_close_matches(str(name), known, 1)
            hint = f"Did you mean {suggestions[0]}?" if suggestions else f"The options are {', '.join(known)}."
            raise InputError(f"There is no option {name!r}. {hint}")


def option(default: Any, kind: type, help: str, **rules: Any) -> Any:
    """Declare a dataclass field as an option."""
    return field(default=default, metadata={"spec": OptionSpec(default, kind, help, **rules)})


@dataclass(frozen=True, kw_only=True)
class Options:
    """A validated group of options."""

    def __post_init__(self) -> None:
        for name, spec in self.get_specs().items():
            object.__setattr__(self, name, spec.validate(name, getattr(self, name)))

    @classmethod
    def get_specs(cls) -> dict[str, OptionSpec]:
        return {item.name: item.metadata["spec"] for item in fields(cls)}

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        """Build from the entries of `values` that belong to this group."""
        return cls(**{name: values[name] for name in cls.get_specs() if name in values})

    def to_dict(self) -> dict[str, Any]:
        """Return the values as types that JSON, YAML and papermill accept."""
        return {name: list(value) if isinstance(value, tuple) else value for name, value in vars(self).items()}


def document_options[Function: Callable[..., Any]](specs: Mapping[str, OptionSpec]) -> Callable[[Function], Function]:
    """Expand a function's `**options` in its signature and docstring, for help() and tab completion."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        declared = {name: item for name, item in signature.parameters.items() if item.kind is not item.VAR_KEYWORD}
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=spec.default)
            for name, spec in specs.items()
            if name not in declared
        ]
        function.__signature__ = signature.replace(parameters=[*declared.values(), *added])  # type: ignore[attr-defined]
        lines = [f"{name}\n    {spec.help}" for name, spec in specs.items()]
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Options", "-------", *lines])
        return function

    return decorate
