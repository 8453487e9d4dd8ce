"""Convert AnnData elements to the keys and encodings that every `.h5ad` reader accepts."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
from anndata import AnnData

_ANNOTATIONS = ("obs", "var", "obsm", "varm", "obsp", "varp", "uns")


def make_portable_keys(keys: Iterable[object]) -> list[str]:
    """Replace "/", the HDF5 path separator, with "_". A renamed key is suffixed until it is unique."""
    names = [str(key) for key in keys]
    used_names = set(names)
    for index, name in enumerate(names):
        if "/" in name:
            name = name.replace("/", "_")
            while name in used_names:
                name += "_"
            names[index] = name
            used_names.add(name)
    return names


def make_portable(adata: AnnData) -> AnnData:
    """Return a shallow copy without slashes in keys or pandas string arrays, which anndataR cannot read."""
    annotations = {name: _convert_element(getattr(adata, name)) for name in _ANNOTATIONS}
    layers = _convert_element({name: layer for name, layer in adata.layers.items() if name is not None})
    raw = adata.raw and {"X": adata.raw.X, "var": _convert_element(adata.raw.var), "varm": dict(adata.raw.varm)}
    return AnnData(adata.X, layers=layers, raw=raw, **annotations)


def _convert_element(element: Any) -> Any:
    if isinstance(element, Mapping):
        return dict(zip(make_portable_keys(element), map(_convert_element, element.values())))
    if not isinstance(element, pd.DataFrame):
        return element
    columns = dict(zip(make_portable_keys(element.columns), (_convert_column(item) for _, item in element.items())))
    index_name = element.index.name and make_portable_keys([element.index.name])[0]
    return pd.DataFrame(columns, copy=False, index=element.index).rename_axis(index_name)


def _convert_column(column: pd.Series) -> Any:
    """The plain string encoding has no missing value, so incomplete or mixed text columns become categorical."""
    is_object = column.dtype == object
    if not (is_object or isinstance(column.dtype, pd.StringDtype)):
        return column.array if isinstance(column.dtype, pd.api.extensions.ExtensionDtype) else column.to_numpy()
    if column.isna().any() or (is_object and pd.api.types.infer_dtype(column) not in ("string", "empty")):
        return pd.Categorical(column.map(str, na_action="ignore"))
    return column.to_numpy(object)
