"""Why a barcode is or is not a cell. The values are stored in `obs["call_reason"]`. Imports no large library."""

from collections.abc import Callable
from enum import Enum
from typing import Any

from dropkit.charts.palette import GREY, ORANGE, PURPLE
from dropkit.engine.step import Exclusion


class Reason(Enum):
    FEW_GENES = "too few genes"
    AMBIENT = "like ambient"
    BACKGROUND = "other background"
    BLANK = "blank"
    FRAGMENT = "cell fragment"
    DEBRIS = "debris"
    DYING = "dying"
    DISTINCT = "distinct from ambient"
    LARGE = "as large as a cell"
    INTACT = "intact"
    UNDER_THRESHOLD = "under training threshold"
    MODEL_REJECTED = "rejected by gene model"
    MODEL_KEPT = "kept by gene model"
    CUT_OFF = "score cut-off"
    ADOPTED = "adopted caller"
    MANUALLY_KEPT = "kept by hand"
    MANUALLY_DROPPED = "dropped by hand"

    @property
    def code(self) -> int:
        """Its integer code in arrays."""
        return list(Reason).index(self)


EMPTY = (Reason.FEW_GENES, Reason.AMBIENT, Reason.BACKGROUND, Reason.UNDER_THRESHOLD, Reason.MODEL_REJECTED)
DEBRIS = (Reason.FRAGMENT, Reason.DEBRIS)
DAMAGED = (Reason.DYING, Reason.BLANK, *DEBRIS)
CELL = (Reason.DISTINCT, Reason.LARGE, Reason.INTACT)
MANUAL = (Reason.MANUALLY_KEPT, Reason.MANUALLY_DROPPED)


def declare_exclusions(column: str, is_excluded: Callable[[Any], Any] = lambda obs: True) -> tuple[Exclusion, ...]:
    """Return the exclusions for the reasons in `obs[column]`, restricted to the mask `is_excluded(obs)`."""

    def build_selector(*reasons: Reason) -> Callable[[Any], Any]:
        return lambda obs: obs[column].isin([reason.value for reason in reasons]) & is_excluded(obs)

    return (
        Exclusion("empty", "Empty", "as empty droplets", build_selector(*EMPTY), GREY),
        Exclusion("blank", "Blank", "as blank wells", build_selector(Reason.BLANK), GREY),
        Exclusion("debris", "Debris", "as debris", build_selector(*DEBRIS), ORANGE),
        Exclusion("dying", "Dying", "as dying cells", build_selector(Reason.DYING), PURPLE),
    )
