"""Each sample's stored batch state. Imports no large library.

`state.json` has the status "done" only while the directory holds that run's files, so a kill costs only a rerun.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dropkit.core.errors import FORMAT_VERSION, check_format
from dropkit.io.atomic import remove_output, write_atomically, write_text
from dropkit.io.paths import translate_read_errors

_RESULT_SUFFIXES = (".h5ad", ".h5", ".json", ".yaml")  # not notebooks or tables, which a viewer may save again


def get_file_stamps(files: Iterable[Path]) -> list[list[int]]:
    return [[(stat := path.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns] for path in files]


def hash_file(path: Path) -> str:
    with translate_read_errors(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_files(files: Iterable[Path]) -> list[str]:
    return list(map(hash_file, files))


def hash_results(directory: Path) -> dict[str, str]:
    return {path.name: hash_file(path) for path in sorted(directory.iterdir()) if path.suffix in _RESULT_SUFFIXES}


def read_state(directory: Path) -> dict[str, Any]:
    """Return the stored state. It is empty if missing or unreadable, which causes a rerun."""
    try:
        state = json.loads((directory / "state.json").read_bytes())
    except OSError, ValueError:
        return {}
    check_format(state.get("format_version"), str(directory / "state.json"))
    return state


def write_state(directory: Path, **changes: Any) -> None:
    state = read_state(directory) | changes | {"format_version": FORMAT_VERSION}
    write_text(directory / "state.json", json.dumps(state, indent=1))


def _are_unchanged(files: list[Path], stamps: list[list[int]], digests: Iterable[str]) -> bool:
    """Compare the stamps first, so that files are read only if they were touched."""
    return stamps == get_file_stamps(files) or list(digests) == hash_files(files)


def is_current(directory: Path, recipe: Mapping[str, Any], inputs: list[Path]) -> bool:
    """Test whether `directory` holds the complete, unmodified results of `recipe` on `inputs`."""
    state = read_state(directory)
    if state.get("status") != "done" or state["recipe"] != recipe:
        return False
    if not all((directory / name).exists() for name in state["files"]):
        return False
    results = [directory / name for name in state["result_digests"]]
    return _are_unchanged(inputs, state["stamps"], state["digests"]) and _are_unchanged(
        results, state["result_stamps"], state["result_digests"].values()
    )


def holds_other_sample(directory: Path, path: Path, inputs: list[Path]) -> bool:
    """Test whether `directory` holds the results of different data from a different path."""
    state = read_state(directory)
    return (
        "recipe" in state and state["recipe"]["input"] != str(path) and state["digests"][:1] != hash_files(inputs[:1])
    )


def publish_attempt(attempt: Path, directory: Path, **state: Any) -> None:
    """Move the files of `attempt` into `directory`. Files that the user added are kept."""
    previous_names = read_state(directory).get("files", [])
    names = sorted(item.name for item in attempt.iterdir())
    write_state(directory, status="interrupted", files=sorted({*previous_names, *names}))
    for name in names:
        with write_atomically(directory / name) as temporary_path:
            (attempt / name).replace(temporary_path)
    for item in directory.iterdir():
        if item.name in previous_names and item.name not in names:
            remove_output(item)
    result_stamps = get_file_stamps(directory / name for name in state["result_digests"])
    write_state(directory, **state, result_stamps=result_stamps, status="done", files=names)
