"""Atomic writes that are safe against crashes, full disks and concurrent runs. Imports no large library."""

import atexit
import errno
import os
import secrets
import shutil
import socket
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dropkit.io.paths import PathLike, ensure_writable_directory

_TEMPORARY_PREFIX = (
    f".partial-{zlib.crc32(socket.gethostname().encode()):x}-"  # directories can be shared between machines
)
_DISK_FULL_CAUSES = {errno.ENOSPC: "the disk is full", errno.EDQUOT: "the disk quota is used up"}
_DISK_FULL_CAUSES[errno.EFBIG] = "the file is larger than the disk or `ulimit -f` allows"


class DiskFullError(OSError):
    def __init__(self, directory: PathLike, cause: str) -> None:
        # The user knows the output directory, and not the temporary one inside it.
        shown = str(directory).split(f"{os.sep}.partial-")[0].split(".partial-")[0] or "."
        super().__init__(f"Cannot write in {shown}: {cause}. Free some space, or choose another output directory.")


def check_free_space(directory: PathLike, size: float) -> None:
    """Raise `DiskFullError` if `directory` has fewer than `size` bytes free."""
    if size > (free := shutil.disk_usage(ensure_writable_directory(directory)).free):
        raise DiskFullError(
            directory, f"the disk is too full, with {free / 1e6:,.0f} MB free and {size / 1e6:,.0f} MB needed"
        )


@contextmanager
def reserve_temporary_path(directory: PathLike, suffix: str = "") -> Iterator[Path]:
    """Yield an unused path in `directory`, and remove whatever was created there on exit."""
    directory = ensure_writable_directory(directory)
    _remove_orphaned_files(directory)
    temporary_path = directory / f"{_TEMPORARY_PREFIX}{os.getpid()}-{secrets.token_hex(4)}{suffix}"
    try:
        yield temporary_path
    except OSError as error:
        if error.errno in _DISK_FULL_CAUSES:
            raise DiskFullError(directory, _DISK_FULL_CAUSES[error.errno]) from None
        raise
    except KeyboardInterrupt:
        atexit.register(_remove_path, temporary_path)  # a writer thread that is still running may create it again
        raise
    finally:
        _remove_path(temporary_path)


def _remove_path(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    path.unlink(missing_ok=True)


def _remove_orphaned_files(directory: Path) -> None:
    """Remove temporary files of dead processes on this host, and those of other hosts after 24 hours."""
    for item in directory.glob(".partial-*"):
        import psutil

        with suppress(OSError, ValueError):
            if item.name.startswith(_TEMPORARY_PREFIX):
                is_orphaned = not psutil.pid_exists(int(item.name.removeprefix(_TEMPORARY_PREFIX).split("-")[0]))
            else:
                is_orphaned = time.time() - item.stat().st_mtime > 24 * 3600
            if is_orphaned:
                _remove_path(item)


def commit_path(temporary_path: Path, path: Path) -> None:
    if temporary_path.is_dir() and path.is_dir():
        # A directory cannot be swapped in one step. Files that the user added to it stay.
        for item in temporary_path.iterdir():
            item.replace(path / item.name)
    else:
        temporary_path.replace(path)


def remove_output(path: Path) -> None:
    """Remove an output file or exported directory. Files that the user added to the directory are kept."""
    exported = ("matrix.mtx.gz", "features.tsv.gz", "barcodes.tsv.gz")
    for item in [path / name for name in exported] if path.is_dir() else [path]:
        item.unlink(missing_ok=True)
    with suppress(OSError):
        path.rmdir()


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and rename it to `path` on success."""
    path = Path(path).expanduser()
    with reserve_temporary_path(path.parent, path.suffix) as temporary_path:
        yield temporary_path
        commit_path(temporary_path, path)


def write_text(path: PathLike, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


@contextmanager
def lock_path(path: Path) -> Iterator[None]:
    """Hold an exclusive inter-process lock on `path`."""
    from filelock import FileLock

    lock = path.with_name(f".{path.name}.lock")
    with FileLock(lock):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot remove an open file, and its lock removes itself
                lock.unlink()
