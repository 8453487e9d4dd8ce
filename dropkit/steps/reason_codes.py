"""Convert between arrays of `Reason` codes and categorical columns."""

import numpy as np
import pandas as pd

from dropkit.core.sparse import Array
from dropkit.steps.reasons import Reason

_CATEGORIES = [reason.value for reason in Reason]


def match_reasons(codes: Array, *reasons: Reason) -> Array:
    """Return a mask of the `codes` that are among `reasons`."""
    return np.array([reason in reasons for reason in Reason])[codes]


def encode_reasons(codes: Array) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, _CATEGORIES)


def decode_reasons(column: pd.Series) -> Array:
    """Return a writable array of codes. Subsetting drops unused categories, so the stored codes may differ."""
    return column.astype("category").cat.set_categories(_CATEGORIES).cat.codes.to_numpy(np.int8, copy=True)
