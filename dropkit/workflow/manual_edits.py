"""Build values of the option `manual`."""

from collections.abc import Iterable
from typing import Any

type ManualEdits = dict[str, Any] | None


def mark_barcodes(manual: ManualEdits, sample_id: str, barcodes: Iterable[str], action: str) -> ManualEdits:
    """Return `manual` with `barcodes` moved to the list `action`, which is "keep" or "drop"."""
    previous = manual if manual and manual.get("input") == sample_id else {}
    marked = set(map(str, barcodes))
    lists = {key: set(previous.get(key, ())) - marked for key in ("keep", "drop")}
    lists[action] |= marked
    return {"input": sample_id} | {key: sorted(names) for key, names in lists.items() if names}
