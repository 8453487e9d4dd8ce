"""Detect from its names whether a table has genes in rows or in columns."""

import re
from collections.abc import Sequence

from dropkit.core.errors import InputError, format_names

_BARCODE = re.compile(r"[ACGTN]{8,}|^bc[A-Z]{4}$|^(?i:cell|barcode|bc|sample|well)[\W_]?\d|^(GSM|[SE]RR)\d{5}")
_GENE_ID = re.compile(r"(?i)^(ENS[A-Z]*G\d{6}|FBgn\d|WBGene\d|AT\dG\d{5}|gene[\W_]?\d)")
# Families that any transcriptome has and no one names cells after.
_GENE_SYMBOL = re.compile(r"(?i)^(mt-\w+|m?rp[ls]\d+\w?|slc\d+a\d+|(zfp|znf|tmem)\d+\w?|actb|gapdh|malat1|b2m|\w+rik)$")


def detect_orientation(row_names: Sequence[str], column_names: Sequence[str], corner: str) -> str:
    """Return "rows" or "columns". `corner` is the header's label for the row names."""
    evidence = _score_gene_names(row_names) - _score_gene_names(column_names)
    if evidence == 0:
        evidence = bool(re.match(r"(?i)gene|symbol|feature", corner)) - bool(re.match(r"(?i)barcode|cell", corner))
    if evidence == 0:
        raise InputError(
            f"The names do not show whether genes are in the rows ({format_names(row_names, 2)}) or the columns "
            f"({format_names(column_names, 2)}). Say which with --genes-in rows|columns (genes_in= in Python)."
        )
    return "rows" if evidence > 0 else "columns"


def _score_gene_names(names: Sequence[str]) -> int:
    """Return 1 for gene names, -1 for barcodes, and 0 if `names` are ambiguous."""
    subset = names[:: max(1, len(names) // 2000)]

    def get_match_fraction(pattern: re.Pattern[str]) -> float:
        return sum(bool(pattern.search(name)) for name in subset) / len(subset)

    if get_match_fraction(_BARCODE) > 0.5:
        return -1
    return int(get_match_fraction(_GENE_ID) > 0.5 or get_match_fraction(_GENE_SYMBOL) > 0.005)
