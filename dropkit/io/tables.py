"""Delimited count tables, read in blocks into a sparse matrix."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from xopen import xopen

from dropkit.core.errors import InputError, format_names
from dropkit.core.validate import check_size
from dropkit.io.orientation import detect_orientation

type Line = tuple[int, str]
_VALUES_PER_BLOCK = 500_000  # few enough to stay in the cache
_ANNOTATION = re.compile(r"(?i)chr(om)?|start|end|strand|(gene[ ._]?)?(length|name|symbol|id|(bio)?type)")
_HAS_CONTENT = re.compile(r'[^\s,;"]')


@dataclass(frozen=True)
class _Header:
    delimiter: str
    corner: str
    names: list[str]
    line: int
    annotations: list[str]  # the titles of the columns between the names and the counts


def open_text(path: Path) -> IO[str]:
    return xopen(path, "rt", encoding="utf-8-sig", threads=0)


def iterate_content_lines(text: IO[str]) -> Iterator[Line]:
    """Yield numbered lines, skipping those that contain only delimiters."""
    return ((number, line) for number, line in enumerate(text, 1) if _HAS_CONTENT.search(line))


def split_fields(line: str, delimiter: str) -> list[str]:
    """Return the fields of `line`, without trailing empty fields."""
    line = line.rstrip(delimiter + " \r\n")
    return [field.strip() for field in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def find_delimiter(lines: list[Line], candidates: str = "\t;, ") -> str:
    """Return the first of `candidates` that splits most of the last lines. Commas may be decimal marks."""
    last = [line for _, line in lines[-3:]]
    splitting = (
        candidate
        for candidate in candidates
        if sum(len(split_fields(line, candidate)) > 1 for line in last) > len(last) / 2
    )
    return next(splitting, ",")


def narrow_dtype(values: np.ndarray) -> np.ndarray:
    """Return `values` as int32 if all are integers, and otherwise as float64."""
    with np.errstate(invalid="ignore"):
        integers = values.astype(np.int32)
    return integers if np.array_equal(integers, values) else values.astype(np.float64, copy=False)


def read_table(path: Path, genes_in: str | None) -> tuple[AnnData, dict]:
    with open_text(path) as text:
        lines = iterate_content_lines(text)
        first = list(islice(lines, 20))
        header = _find_header(path, first)
        body = (line for line in chain(first, lines) if line[0] > header.line)
        row_names: list[str] = []
        blocks, annotations, n_nonzeros = [], list[list[str]](), 0
        while block := list(islice(body, max(1, _VALUES_PER_BLOCK // len(header.names)))):
            if header.annotations:
                block = [_split_annotations(line, header, annotations) for line in block]
            names, values = _parse_block(path, block, header)
            if header.delimiter == ";" and values.dtype.kind == "f" and values.max() < 1000:
                _reject_thousands_separators(path, block)
            row_names += names
            blocks.append(_convert_to_csr(values))
            n_nonzeros += blocks[-1].nnz
            check_size(max(len(row_names), len(header.names)), 1, n_nonzeros)
    matrix = sparse.vstack(blocks, format="csr")
    _reject_sum_rows(path, row_names[-1], header.names[-1])

    notes = [f"Skipped the text above the header on line {header.line}."] if header.line > first[0][0] else []
    if header.annotations:
        notes.append(f"The columns {format_names(header.annotations)} describe the rows, and were not read as counts.")
    if genes_in is None:
        corner = "gene" if "length" in map(str.lower, header.annotations) else header.corner
        genes_in = detect_orientation(row_names, header.names, corner)
        notes.append(f"The names show that the table has genes in {genes_in}.")
    barcodes, genes = (header.names, row_names) if genes_in == "rows" else (row_names, header.names)
    obs, var = pd.DataFrame(index=barcodes), pd.DataFrame(index=genes)
    for title, column in zip(header.annotations, zip(*annotations)):
        (var if genes_in == "rows" else obs)[title] = list(column)
    if not var.index.is_unique:
        var["original_name"] = genes
    adata = AnnData(matrix.T.tocsr() if genes_in == "rows" else matrix, obs=obs, var=var)
    return adata, {"format": "table", "genes_in": genes_in, "corner": header.corner, "notes": notes}


def _find_header(path: Path, lines: list[Line]) -> _Header:
    delimiter = find_delimiter(lines)
    rows = [split_fields(line, delimiter) for _, line in lines]
    widths = [len(row) for row in rows[-5:]]
    width = max(sorted(widths, reverse=True), key=widths.count, default=0)
    # A title is narrower than the table. R leaves the header one field short, which a narrow title can mimic.
    wide = [i for i, row in enumerate(rows[:-1]) if len(row) >= width - 1 and not row[0].startswith("# ")]
    if width < 2 or not wide:
        raise InputError(f"{path} has no counts: a table needs a header, then rows of a name and numbers. Check it.")
    header_index = wide[0]
    while (
        header_index + 2 < len(rows)
        and len(rows[header_index]) < width
        and not any(map(_is_number, rows[header_index + 1][1:]))
    ):
        header_index += 1
    corner, names = (
        ("", rows[header_index])
        if len(rows[header_index]) < width and rows[header_index][0]
        else (rows[header_index][0], rows[header_index][1:])
    )
    if all(map(_is_number, names)) and len(set(names)) < len(names):
        raise InputError(
            f"{path} has no header: line {lines[header_index][0]} holds counts. Add a line of column names."
        )
    annotations = list(takewhile(_ANNOTATION.fullmatch, names[:-1]))  # as featureCounts writes them
    return _Header(delimiter, corner, names[len(annotations) :], lines[header_index][0], annotations)


def _split_annotations(line: Line, header: _Header, collected: list[list[str]]) -> Line:
    name, *fields = split_fields(line[1], header.delimiter)
    n, text = len(header.annotations), io.StringIO()
    collected.append(fields[:n])
    csv.writer(text, delimiter=header.delimiter).writerow([name, *fields[n:]])
    return line[0], text.getvalue()


def _is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _parse_block(path: Path, block: list[Line], header: _Header) -> tuple[list[str], np.ndarray]:
    """Return the row names, and the values with a column of zeros in the position of the names."""
    lines = [line.rstrip(header.delimiter + " \r\n") for _, line in block]
    names: list[str] = []

    def collect_name(name: str) -> int:
        names.append(name.strip())
        return 0

    # The narrowest type that fits is the fastest.
    for dtype in (np.uint16, np.int32, np.float64):
        names.clear()
        try:
            values = np.loadtxt(
                lines,
                dtype,
                comments=None,
                delimiter=header.delimiter,
                quotechar='"',
                converters={0: collect_name},
                ndmin=2,
            )
        except ValueError:
            continue
        if values.shape[1] == len(header.names) + 1:
            return names, values
    rows = [_parse_line(path, line, header) for line in block]
    return [name for name, _ in rows], np.array([[0, *values] for _, values in rows])


def _parse_line(path: Path, line: Line, header: _Header) -> tuple[str, list[float]]:
    """Parse one line. This slow path accepts decimal commas, and reports the exact invalid field."""
    name, *fields = split_fields(line[1], header.delimiter)
    if len(fields) != len(header.names):
        raise InputError(
            f"Line {line[0]} of {path} has {len(fields):,} values where the header names {len(header.names):,}. "
            "The file is truncated, or has missing values or a stray line: fix that line or copy the file again."
        )
    numbers = [field.replace(",", ".") for field in fields] if header.delimiter == ";" else fields
    for column, field, number in zip(header.names, fields, numbers):
        if not _is_number(number):
            problem = "a missing value" if field in ("", "NA", "N/A", "#N/A", "NULL") else "text"
            raise InputError(
                f"Line {line[0]} of {path} has {problem} ({field!r}) in column {column!r}. Leave one column of names, "
                "and write counts as plain numbers, with 0 where a gene was not seen."
            )
    return name, list(map(float, numbers))


def _convert_to_csr(values: np.ndarray) -> sparse.csr_matrix:
    present = np.flatnonzero(values != 0)
    rows, columns = np.divmod(present, values.shape[1])
    arrays = narrow_dtype(values.ravel()[present]), columns - 1, np.searchsorted(rows, np.arange(len(values) + 1))
    return sparse.csr_matrix(arrays, shape=(len(values), values.shape[1] - 1))


def _reject_sum_rows(path: Path, *last_names: str) -> None:
    for name in last_names:
        if name.lower() in ("total", "totals", "sum", "grand total"):
            raise InputError(f"{path} ends with sums named {name!r}, which would be read as counts. Delete them.")


def _reject_thousands_separators(path: Path, block: list[Line]) -> None:
    """In a semicolon-delimited table, 1.200 may mean 1200."""
    dotted_fields = [(number, field) for number, line in block for field in re.findall(r';[ "]*(\d*\.\d*)', line)]
    if dotted_fields and all(re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", field) for _, field in dotted_fields):
        raise InputError(
            f"On line {dotted_fields[0][0]} of {path}, {dotted_fields[0][1]} could be a fraction or have a "
            "thousands separator. "
            "Save the table with commas between the fields and no thousands separators."
        )
