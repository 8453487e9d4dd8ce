"""Records in `uns["dropkit"]`: the format version, the input, and one record per step."""

from typing import Any

from anndata import AnnData

from dropkit import __version__
from dropkit.core.errors import FORMAT_VERSION, check_format

CLEANED = "cleaned"  # this record marks an AnnData with corrected counts in X and raw counts in layers["counts"]


def list_records(adata: AnnData) -> dict[str, Any]:
    """Return all records by name. The mapping is empty if dropkit has not processed `adata`."""
    records = adata.uns.get("dropkit", {})
    check_format(records.get("format_version", FORMAT_VERSION), "This dropkit result")
    return records


def write_record(adata: AnnData, name: str, contents: Any) -> None:
    """Replace the record `name`, keeping the stored format version.

    Call this before writing other slots, because it also converts a view to a copy.
    """
    records = {"format_version": FORMAT_VERSION, **list_records(adata), "version": __version__, name: contents}
    adata.uns = {**adata.uns, "dropkit": records}


def remove_record(adata: AnnData, name: str) -> None:
    records = {key: record for key, record in list_records(adata).items() if key != name}
    adata.uns = {**adata.uns, "dropkit": records}
