"""User-facing exceptions, and helpers for their messages."""

from collections.abc import Iterable

FORMAT_VERSION = 3  # of results, parameter files and batch state


class InputError(ValueError):
    """The input or an option cannot be used. The message names the cause and the next step."""


class NotebookError(RuntimeError):
    """A notebook failed for a reason other than invalid input."""


def format_names(names: Iterable[object], max_count: int = 5) -> str:
    """Return the first `max_count` of `names`, quoted, for a message."""
    names = list(names)
    shown = ", ".join(repr(str(name)) for name in names[:max_count])
    return shown if len(names) <= max_count else f"{shown} and {len(names) - max_count:,} more"


def check_format(version: object, what: str) -> None:
    """Raise `InputError` if the format `version` is newer than `FORMAT_VERSION`."""
    if str(version) not in map(str, range(1, FORMAT_VERSION + 1)):
        raise InputError(
            f"{what} has format version {version}, but this dropkit reads versions up to {FORMAT_VERSION}. "
            "It was written by a newer release: upgrade dropkit to open it."
        )
