"""An AnnData, the steps that can run on it, and a cache. Clearing the cache changes no result."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from anndata import AnnData

from dropkit.core.counts import Counts, extract_counts, get_source_matrix
from dropkit.core.errors import InputError
from dropkit.engine.provenance import compute_fingerprint
from dropkit.engine.step import SLOT_GROUPS, Step


class OperationScope:
    """Users can edit the AnnData between operations but not during one, so the matrix is hashed once in each."""

    def __init__(self) -> None:
        self._cache: dict[Any, Any] = {}
        self._depth = 0
        self._lock = threading.Lock()

    @contextmanager
    def begin(self) -> Iterator[dict[Any, Any]]:
        """Yield a cache that lives until the outermost operation ends."""
        with self._lock:
            self._depth += 1
        try:
            yield self._cache
        finally:
            with self._lock:
                self._depth -= 1
                if self._depth == 0:
                    self._cache.clear()


class Workspace:
    def __init__(self, adata: AnnData, steps: Sequence[Step], spill_directory: Path | None = None) -> None:
        """`steps` are all known steps in execution order. `spill_directory` can hold results that exceed memory."""
        if not isinstance(adata, AnnData):
            raise InputError(f"Expected an AnnData, not {type(adata).__name__}. Open a file with dk.read(path) first.")
        self.adata = adata
        self.steps = steps
        self.spill_directory = spill_directory
        self.layer: str | None = None  # holds the counts; None for X
        self.disabled_steps: dict[str, str] = {}  # the reason, by step name
        self._cache: dict[str, tuple[Any, Any]] = {}
        self.operations = OperationScope()

    def get_cached[Value](self, name: str, key: Any, compute: Callable[[], Value]) -> Value:
        """Return the value cached under `name` if it was computed for an equal `key`, and otherwise compute it."""
        if name not in self._cache or self._cache[name][0] != key:
            self._cache.pop(name, None)  # release the old value before allocating the new one
            self._cache[name] = key, compute()
        return self._cache[name][1]

    def is_cached(self, name: str, key: Any) -> bool:
        return name in self._cache and self._cache[name][0] == key

    def begin_operation(self) -> AbstractContextManager[dict[Any, Any]]:
        return self.operations.begin()

    def get_fingerprint(self) -> str:
        with self.begin_operation() as cache:
            if (key := ("fingerprint", self.layer)) not in cache:
                cache[key] = compute_fingerprint(self.adata, get_source_matrix(self.adata, self.layer))
            return cache[key]

    def get_counts(self, allow_normalised: bool = False) -> Counts:
        key = self.get_fingerprint(), allow_normalised
        return self.get_cached(
            "counts", key, lambda: extract_counts(self.adata, self.layer, allow_normalised=allow_normalised)
        )

    def get_provider(self, slot: str) -> Step:
        return next(step for step in self.steps if slot in step.provides)

    def get_skip_reason(self, step: Step) -> str:
        return self.disabled_steps.get(step.name) or step.get_skip_reason(self)

    def has_record(self, step: Step) -> bool:
        """Test whether `step` ran on this matrix. A subset inherits the records of its parent, which do not count."""
        record = step.find_record(self.adata)
        return "fingerprint" in record and record["fingerprint"] == self.get_fingerprint()

    def has_result(self, step: Step) -> bool:
        """Test whether `step` ran on this matrix, and none of its slots has been deleted since."""
        slots = step.find_record(self.adata).get("slots", {})
        return self.has_record(step) and all(
            name in getattr(self.adata, group) for group, names in slots.items() for name in names
        )

    def is_provided(self, slot: str) -> bool:
        return self.has_result(self.get_provider(slot))

    def list_completed_steps(self, before: Step | None = None) -> list[Step]:
        """Return the steps that have a result and are not skipped, optionally only those preceding `before`."""
        names = [step.name for step in self.steps]
        steps = self.steps if before is None else self.steps[: names.index(before.name)]
        return [step for step in steps if self.has_result(step) and not self.get_skip_reason(step)]

    @contextmanager
    def roll_back_on_error(self) -> Iterator[None]:
        """Restore every slot if the block raises or is interrupted."""
        adata = self.adata
        if adata.is_view and adata.isbacked:
            raise InputError(
                "Results cannot be stored in a view of a backed AnnData. Load the view first: adata.to_memory()."
            )
        snapshot = {group: dict(getattr(adata, group)) for group in SLOT_GROUPS if group not in ("obs", "var")}
        snapshot |= {"obs": adata.obs.copy(deep=False), "var": adata.var.copy(deep=False)}
        try:
            yield
        except BaseException:
            if not adata.is_view:
                for group, contents in snapshot.items():
                    setattr(adata, group, contents)
            raise
