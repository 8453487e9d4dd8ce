"""Parameter files: flat YAML that `--params`, a notebook and papermill's `-f` all read."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

from dropkit.core.errors import FORMAT_VERSION, InputError, check_format
from dropkit.io.atomic import write_text
from dropkit.io.paths import PathLike, require_path, translate_read_errors
from dropkit.workflow.job_options import JobOptions
from dropkit.workflow.tasks import Task

_FORMAT_1_DEFAULTS = {"min_genes": "50", "max_mito": "40", "expected_cells": "3000"}


class _TextLoader(yaml.SafeLoader):
    """Leaves values as text for the options to convert. YAML itself reads the name 010 as 8, and `no` as false."""

    yaml_implicit_resolvers = {}  # noqa: RUF012


_TextLoader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"(~|null|Null|NULL|)$"), None)
_TextLoader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"\.inf$"), None)


def migrate_options(values: Mapping[str, Any], version: object) -> dict[str, Any]:
    """Drop the fixed defaults that format 1 stored even where the user had set no value."""
    defaults = _FORMAT_1_DEFAULTS if str(version) == "1" else {}
    return {name: value for name, value in values.items() if str(value).removesuffix(".0") != defaults.get(name)}


def read_parameter_file(path: PathLike) -> dict[str, Any]:
    """Return the validated options that the file sets."""
    path = require_path(path)
    with translate_read_errors(path):
        values = yaml.load(path.read_bytes(), _TextLoader)
    if not isinstance(values, dict):
        raise InputError(f"{path} is not a parameter file. It needs lines such as 'min_genes: 50'.")
    check_format(version := values.pop("format_version", FORMAT_VERSION), str(path))
    values = migrate_options(values, version)
    try:
        validated = JobOptions(**{str(name): value for name, value in values.items()}).to_dict()
    except InputError as error:
        raise InputError(f"In {path}: {error}") from None
    return {name: validated[name] for name in values}


def select_portable_options(values: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the options that would be wrong or unsafe for another sample or machine."""
    return {name: value for name, value in values.items() if name not in ("name", "n_jobs", "overwrite")}


def write_parameter_file(options: JobOptions, task: Task, path: PathLike) -> None:
    """Write every option of `task`, so that a later change of defaults cannot change the result."""
    values = options.to_dict()
    values = select_portable_options({name: values[name] for name in task.get_specs()})
    write_text(path, yaml.safe_dump({"format_version": FORMAT_VERSION, **values}, sort_keys=False, allow_unicode=True))
