"""Write HDF5 without crashing: the library does not recover from an error or SIGINT during a write."""

import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import h5py

from dropkit.io.atomic import write_atomically
from dropkit.io.paths import PathLike


class _DeferredErrorFile(io.FileIO):
    """A file that records its first error, and discards all later writes."""

    error: BaseException | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest and self.error is None:
                rest = rest[super().write(rest[: 1 << 26]) :]
        except OSError as error:
            self.error = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size) if self.error is None else 0
        except OSError as error:
            self.error = error
            return 0


def write_hdf5(path: PathLike, populate: Callable[[h5py.File], object]) -> None:
    """Write `path` atomically. `populate` runs on a separate thread, which does not receive signals."""

    def write_stream(stream: _DeferredErrorFile) -> None:
        with h5py.File(stream, "w") as file:
            populate(file)

    with (
        write_atomically(path) as temporary_path,
        _DeferredErrorFile(temporary_path, "w+") as stream,
        ThreadPoolExecutor(1) as pool,
    ):
        try:
            pool.submit(write_stream, stream).result()
        except BaseException as error:
            stream.error = stream.error or error
        if stream.error is not None:
            raise stream.error
