"""Chart layers for `obs["barcode_class"]`, whose labels and colours every chart and table shares."""

from anndata import AnnData

from dropkit.charts.chart import Layer
from dropkit.core.errors import InputError
from dropkit.core.sparse import Array

BARCODE_CLASS = "barcode_class"
CLASS_COLORS = "dropkit_class_colors"  # in uns: parallel "labels" and "colors", which outlive a subset's categories
CELL_LABEL = "Cell"
USER_KEPT_LABEL = "Kept by user"


def get_kept_mask(adata: AnnData) -> Array:
    return adata.obs[BARCODE_CLASS].isin([CELL_LABEL, USER_KEPT_LABEL]).to_numpy()


def list_class_masks(adata: AnnData, rows: Array | slice = slice(None)) -> list[tuple[str, Array, str]]:
    """Return the label, mask among `rows` and colour of each class that occurs there."""
    if BARCODE_CLASS not in adata.obs:
        raise InputError("This needs the cell calls. Run dk.call_cells or dk.check_cells first.")
    classes = adata.obs[BARCODE_CLASS].array[rows]
    palette = adata.uns[CLASS_COLORS]
    masks = [(str(label), classes == label, str(color)) for label, color in zip(palette["labels"], palette["colors"])]
    return [entry for entry in masks if entry[1].any()]


def build_class_layers(adata: AnnData, rows: Array, x: Array, y: Array, size: float = 3.5) -> list[Layer]:
    """Return `rows` as points at (`x`, `y`), with one layer per class."""
    names = adata.obs_names
    return [
        Layer("points", x[mask], y[mask], color, f"{label} ({mask.sum():,})", size=size, ids=rows[mask], names=names)
        for label, mask, color in list_class_masks(adata, rows)
    ]
