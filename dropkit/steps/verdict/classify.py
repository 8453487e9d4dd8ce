"""Assign each barcode to one class: a kept cell, or the first exclusion that matches it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
import pandas as pd
from anndata import AnnData

from dropkit.charts.chart import get_color
from dropkit.charts.palette import BLUE, GREEN
from dropkit.core.counts import get_cell_mask
from dropkit.core.sparse import Array
from dropkit.engine.step import Exclusion, Step, StepOutput
from dropkit.steps.barcode_classes import BARCODE_CLASS, CELL_LABEL, CLASS_COLORS, USER_KEPT_LABEL
from dropkit.steps.cell_quality import QUALITY_CLASS
from dropkit.steps.reason_codes import decode_reasons, match_reasons
from dropkit.steps.reasons import CELL, Reason

KEPT, USER_KEPT = -1, -2  # codes; an excluded barcode has the index of its exclusion


@dataclass(frozen=True)
class Classification:
    exclusions: list[Exclusion]
    codes: Array
    is_cell: Array  # the calls, before any later step's exclusions
    is_estimate: bool  # no cells were called, so `is_cell` is the cell quality step's estimate

    @property
    def is_kept(self) -> Array:
        return self.codes < 0

    def count_exclusions(self) -> pd.DataFrame:
        counts = np.bincount(self.codes[~self.is_kept], minlength=len(self.exclusions))
        columns = {
            name: [getattr(entry, name) for entry in self.exclusions] for name in ("name", "label", "description")
        }
        return pd.DataFrame(columns | {"count": counts})

    def to_output(self, record: dict) -> StepOutput:
        used_colors = {BLUE, GREEN, *(exclusion.color for exclusion in self.exclusions)}
        unused_colors = (color for color in map(get_color, count()) if color not in used_colors)
        classes = [
            (code, exclusion.label, exclusion.color or next(unused_colors))
            for code, exclusion in enumerate(self.exclusions)
        ]
        # This is the drawing order: the most numerous class first, so that it covers no other.
        classes.insert(1, (KEPT, CELL_LABEL, BLUE))
        classes.append((USER_KEPT, USER_KEPT_LABEL, GREEN))
        codes, labels, colors = map(list, zip(*classes))
        positions = np.zeros(len(codes), dtype=np.int8)
        positions[codes] = np.arange(len(codes))
        return StepOutput(
            record | {"exclusions": self.count_exclusions(), "is_estimate": self.is_estimate},
            obs={BARCODE_CLASS: pd.Categorical.from_codes(positions[self.codes], labels)},
            uns={CLASS_COLORS: {"labels": labels, "colors": colors}},
        )


def classify_barcodes(adata: AnnData, steps: Sequence[Step]) -> Classification:
    """Apply the exclusions of `steps`. A manually kept barcode overrides all of them."""
    exclusions = list({exclusion.name: exclusion for step in steps for exclusion in step.exclusions}.values())
    codes = np.full(adata.n_obs, KEPT, dtype=np.int8)
    for code, exclusion in reversed(list(enumerate(exclusions))):
        codes[np.asarray(exclusion.select(adata.obs), dtype=bool)] = code
    if not any("obs/is_cell" in step.provides for step in steps):
        return Classification(exclusions, codes, match_reasons(decode_reasons(adata.obs[QUALITY_CLASS]), *CELL), True)
    is_cell = get_cell_mask(adata)
    reasons = decode_reasons(adata.obs["call_reason"])
    codes[(codes == KEPT) & ~match_reasons(reasons, *CELL, Reason.MODEL_KEPT)] = USER_KEPT
    codes[is_cell & (reasons == Reason.MANUALLY_KEPT.code)] = USER_KEPT
    return Classification(exclusions, codes, is_cell, False)
