"""Apply the option `manual` to the automatic calls."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from dropkit.core.errors import InputError
from dropkit.core.sparse import Array
from dropkit.steps.reasons import Reason


def is_for_sample(manual: Mapping[str, Any], sample_id: str) -> bool:
    if "input" not in manual or not set(manual) <= {"input", "keep", "drop"}:
        raise InputError(
            "Option manual needs 'input', which is uns['dropkit']['qc']['input'] of the sample that it was made on, "
            "and the barcode lists 'keep' and 'drop'."
        )
    return manual["input"] == sample_id


def apply_manual_edits(manual: Mapping[str, Any], barcodes: pd.Index, is_cell: Array, reasons: Array) -> None:
    """Edit `is_cell` and `reasons` in place. Dropping a barcode that is not a cell keeps its original reason."""

    def find_rows(action: str) -> Array:
        rows = barcodes.get_indexer(pd.Index(manual.get(action, []), dtype=object))
        return rows[rows >= 0]

    kept_rows = find_rows("keep")
    is_cell[kept_rows] = True
    reasons[kept_rows] = Reason.MANUALLY_KEPT.code
    dropped_rows = find_rows("drop")
    dropped_rows = dropped_rows[is_cell[dropped_rows]]
    is_cell[dropped_rows] = False
    reasons[dropped_rows] = Reason.MANUALLY_DROPPED.code
