"""Read and validate a cohort's samples from a sample sheet, a directory or a list of matrices."""

import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from dropkit.core.errors import InputError
from dropkit.core.option_spec import OptionSpec
from dropkit.io.layouts import MatrixNotFoundError, find_companion_files, find_matrices
from dropkit.io.lists import read_delimited
from dropkit.io.paths import (
    MATRIX_SUFFIXES,
    TABLE_SUFFIXES,
    get_distinctive_name,
    get_format_suffix,
    list_files,
    require_path,
    validate_name,
)
from dropkit.workflow.job_options import JobOptions, get_all_specs

COHORT_FILES = ("index.html", "summary.csv", "merged.h5ad")
_COMPANION_PATTERN = r"(?i)(barcodes|features|genes|metadata|samples|sheet|_rows|_cols)\."
_RESULT_PATTERN = r"_(dropkick|imputed|compare|clean)[._]"


def _get_column_specs() -> dict[str, OptionSpec]:
    """Return the options that a column of the sheet can set."""
    return {name: spec for name, spec in get_all_specs().items() if name not in ("name", "manual", "overwrite")}


@dataclass(frozen=True)
class Entry:
    """One sample. `options` holds only what the user set, so the rest stay as their notebook has them."""

    name: str
    path: Path
    options: dict[str, Any]
    metadata: dict[str, str] = field(default_factory=dict)

    def list_input_files(self) -> list[Path]:
        """Return every file that the result depends on."""
        try:
            files = []
            for matrix in find_matrices(self.path):
                if get_format_suffix(matrix) == ".mtx":
                    files += [matrix, (names := find_companion_files(matrix)).barcodes, names.genes]
                else:
                    files += list_files(matrix)
        except InputError, OSError:
            files = []  # the sample's own run will say what is wrong
        specs = _get_column_specs()
        paths = [self.options.get(name) for name, spec in specs.items() if spec.is_path and not spec.is_list]
        paths += [entry.partition("=")[2] for entry in self.options.get("imports", ())]
        return files + [file for path in paths if path and os.path.isabs(path) for file in list_files(Path(path))]


def read_cohort(paths: Sequence[Path], shared: Mapping[str, Any], output_dir: Path) -> list[Entry]:
    shared = _validate_options({name: value for name, value in shared.items() if name != "name"}, Path.cwd())
    paths = [Path(os.path.abspath(Path(path).expanduser())) for path in paths]
    if len(paths) == 1 and get_format_suffix(require_path(paths[0])) in TABLE_SUFFIXES and paths[0].is_file():
        if paths[0] == output_dir / "summary.csv":
            raise InputError(f"The results would replace the sheet {paths[0]}. Rename it, or choose another directory.")
        rows, problems = _read_sheet_rows(paths[0], shared)
    else:
        result = _list_matrices(paths[0], output_dir) if len(paths) == 1 and paths[0].is_dir() else paths
        rows, problems = [(str(path), Entry(get_distinctive_name(path), path, shared)) for path in result], []
    seen: dict[str, str] = {}
    for location, entry in rows:
        # Some file systems ignore letter case and the form of accents.
        key = unicodedata.normalize("NFKC", entry.name).casefold()
        if problem := _find_name_error(entry.name):
            problems.append(f"{location}: {problem}")
        elif key in seen:
            problems.append(f"{location}: the name {entry.name!r} is already used ({seen[key]}). Give each its own.")
        seen.setdefault(key, location)
        if not os.path.exists(entry.path):
            problems.append(f"{location}: {entry.path} does not exist. A sheet's paths are relative to the sheet.")
        elif _is_output_path(entry.path, [item.name for _, item in rows], output_dir):
            problems.append(
                f"{location}: the results would be written over {entry.path}. Choose another output directory."
            )
    if problems:
        raise InputError("\n  ".join(["Nothing was run. Fix these samples first:", *problems]))
    if not rows:
        raise InputError(f"There are no samples in {paths[0]}. Give a sheet with rows, or a directory of matrices.")
    return [entry for _, entry in rows]


def _is_output_path(path: Path, names: list[str], output_dir: Path) -> bool:
    """Test whether `path` is a sample's output directory, or a result in it. Symbolic links are resolved."""
    path, output_dir = path.resolve(), output_dir.resolve()
    if not path.is_relative_to(output_dir) or path == output_dir:
        return False
    directory, *rest = path.relative_to(output_dir).parts
    endings = r"_(dropkick|imputed|cells|clean)(\.|_|$)"
    return directory in COHORT_FILES or (
        directory in names and (not rest or bool(re.match(re.escape(directory) + endings, rest[0])))
    )


def _find_name_error(name: str) -> str:
    if not name:
        return "the sample has no name."
    if re.search(r"[/\\\x00-\x1f]|^\.", name) or name.casefold() in COHORT_FILES or len(name.encode()) > 200:
        return f"{name!r} cannot name a directory. Use a short name with no slash and no leading dot."
    try:
        validate_name(name)
    except InputError as error:
        return str(error)
    return ""


def _validate_options(given: Mapping[str, Any], directory: Path) -> dict[str, Any]:
    """Return the options in canonical form, with absolute paths, since workers run in other directories."""
    plain = JobOptions(**given).to_dict()
    options = {name: plain[name] for name in given}
    for name, value in options.items():
        if name == "imports":
            pairs = (entry.partition("=") for entry in value)
            options[name] = [f"{caller}={directory / Path(path).expanduser()}" for caller, _, path in pairs]
        elif (
            value
            and name in _get_column_specs()
            and _get_column_specs()[name].is_path
            and os.path.isfile(directory / value)
        ):
            options[name] = str(directory / value)
    return options


def _parse_option_value(spec: OptionSpec, text: str, delimiter: str) -> Any:
    """Parse `text`, reading a comma as a decimal mark unless it may separate thousands or list items."""
    if spec.kind is float and (delimiter == ";" or not spec.is_list):
        text = re.sub(r"(?<![\d.,])(?![1-9]\d{0,2},\d{3}\b)(\d+),(\d+)(?![\d.,])", r"\1.\2", text)
    return spec.parse_text(text)


def _read_sheet_rows(sheet: Path, shared: dict[str, Any]) -> tuple[list[tuple[str, Entry]], list[str]]:
    delimiter, lines = read_delimited(sheet)
    start = next((number for number, row in lines.items() if {"sample", "path"} <= set(map(str.lower, row))), None)
    if start is None:
        raise InputError(f"{sheet} has no header with the columns 'sample' and 'path'. Add one.")
    keys = [re.sub(r"[ -]", "_", title.lower()) for title in lines[start]]
    rows, problems = [], []
    for key in dict.fromkeys(filter(None, keys)):
        # A misspelt option would pass for metadata, and be ignored.
        suggestions = get_close_matches(key, [name for name in _get_column_specs() if "_" in name], 1, 0.9)
        if keys.count(key) > 1:
            problems.append(f"line {start}: the column {key!r} appears twice. Keep one.")
        elif suggestions and key not in _get_column_specs():
            problems.append(f"line {start}: {key!r} is nearly the option {suggestions[0]!r}. Correct it, or rename it.")
    for number, row in lines.items():
        if number <= start:
            continue
        values = {key: value for key, value in zip(keys, row) if key and value}
        name, path = values.pop("sample", ""), values.pop("path", "")
        if len(row) > len(keys) or not path:
            problem = "it has more fields than the header. Quote those with commas." if path else "it has no path."
            problems.append(f"line {number}: {problem}")
            continue
        given = {
            key: _parse_option_value(_get_column_specs()[key], value, delimiter)
            for key, value in values.items()
            if key in _get_column_specs()
        }
        try:
            given = _validate_options(given, sheet.parent)
        except InputError as error:
            problems.append(f"line {number}: {error}")
        metadata = {
            title: values.get(key, "")
            for title, key in zip(lines[start], keys)
            if key not in (*_get_column_specs(), "sample", "path", "")
        }
        source = Path(os.path.abspath(sheet.parent / os.path.expanduser(path)))
        rows.append((f"line {number}", Entry(name, source, shared | given, metadata)))
    return rows, problems


def list_skipped_entries(paths: Sequence[Path], output_dir: Path) -> list[str]:
    """Return the entries of a sample directory that are not samples."""
    directory = Path(os.path.abspath(Path(paths[0]).expanduser()))
    if len(paths) > 1 or not directory.is_dir():
        return []
    return [item.name for item in _list_candidates(directory, output_dir) if not _is_sample(item)]


def _list_matrices(directory: Path, output_dir: Path) -> list[Path]:
    return list(filter(_is_sample, _list_candidates(directory, output_dir)))


def _list_candidates(directory: Path, output_dir: Path) -> list[Path]:
    """Return the entries of `directory`, except hidden files and the cohort's outputs."""
    own = (output_dir, *map(output_dir.joinpath, COHORT_FILES))
    items = (item for item in sorted(directory.iterdir()) if not item.name.startswith(".") and item not in own)
    return [item for item in items if not (item / "state.json").exists()]


def _is_sample(item: Path) -> bool:
    if item.is_file():
        is_beside = get_format_suffix(item) in TABLE_SUFFIXES and re.search(_COMPANION_PATTERN, item.name)
        return (
            get_format_suffix(item) in MATRIX_SUFFIXES and not is_beside and not re.search(_RESULT_PATTERN, item.name)
        )
    try:
        find_matrices(item)
    except MatrixNotFoundError, OSError:
        return False
    except InputError:
        pass  # the sample's own run will say what is wrong
    return True
