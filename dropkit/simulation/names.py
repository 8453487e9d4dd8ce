"""Blood marker gene names for the demo. The counts remain simulated."""

import numpy as np
import pandas as pd

from dropkit.core.sparse import Array
from dropkit.simulation.molecules import N_MITO

_MITO = "ND1 ND2 CO1 CO2 ATP8 ATP6 CO3 ND3 ND4L ND4 ND5 ND6 CYB"
_SHARED = "B2M TMSB4X EEF1A1 RPL10 RPL13 RPS2 RPS18 RPL13A RPLP1 RPS27 RPL32 RPS12 ACTB TPT1 PTMA GAPDH"
_MARKERS = (
    "CD3E CD3D IL7R TRAC LTB CCR7",
    "MS4A1 CD79A CD79B BANK1 IGHD CD19",
    "GNLY NKG7 GZMB PRF1 KLRD1 FGFBP2",
    "LYZ CD14 VCAN FCN1 CTSS MS4A6A",
    "FCER1A CD1C CLEC10A FLT3 ENHO CD1E",
    "JCHAIN MZB1 XBP1 DERL3 SDC1 TNFRSF17",
    "FCGR3B CSF3R CXCR2 S100A8 NAMPT G0S2",  # neutrophils: the type with little RNA
)


def apply_blood_gene_names(profiles: Array, marked: Array, names: pd.Index) -> tuple[Array, pd.Index]:
    """Raise each type's first markers to realistic levels, and name them and the most abundant genes."""
    profiles, renamed = profiles.copy(), np.array(names, dtype=object)
    renamed[:N_MITO] = [f"MT-{name}" for name in _MITO.split()]
    order = N_MITO + np.argsort(-profiles.min(axis=0)[N_MITO:], kind="stable")
    for column, name in zip(order, _SHARED.split()):
        renamed[column] = name
    for kind, known in enumerate(_MARKERS[: len(profiles)]):
        for rank, (column, name) in enumerate(zip(np.flatnonzero(marked == kind), known.split())):
            renamed[column], profiles[kind, column] = name, 0.02 / (rank + 1)
    return profiles / profiles.sum(axis=1, keepdims=True), pd.Index(renamed)
