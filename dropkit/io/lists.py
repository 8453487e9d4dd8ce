"""Read auxiliary tables: labels, gene lengths and gene sets."""

from pathlib import Path

import pandas as pd

from dropkit.core.errors import InputError, format_names
from dropkit.io.paths import PathLike, get_format_suffix, require_path, translate_read_errors
from dropkit.io.tables import find_delimiter, iterate_content_lines, open_text, split_fields

MISSING = {"", "na", "n/a", "#n/a", "nan", "<na>"}  # in lower case


def read_delimited(path: PathLike) -> tuple[str, dict[int, list[str]]]:
    """Return the delimiter of `path`, and its non-empty rows by line number."""
    path = require_path(path)
    with translate_read_errors(path), open_text(path) as text:
        lines = list(iterate_content_lines(text))
        if not lines:
            raise InputError(f"{path} has no rows. Check that it is the right file.")
        delimiter = find_delimiter(lines, "\t;,")
        return delimiter, {
            number: split_fields(line.replace("\N{NO-BREAK SPACE}", " "), delimiter) for number, line in lines
        }


def read_rows(path: PathLike) -> list[list[str]]:
    return list(read_delimited(path)[1].values())


def read_by_name(path: PathLike, names: pd.Index, title: str | None = None, option: str = "") -> pd.Series:
    """Return the value for each of `names` from a table. R's column of row numbers is ignored.

    `title` selects among several value columns. `option` is the option to name in the error message.
    """
    rows = [row for row in read_rows(path) if len(row) > 1]
    if not rows:
        raise InputError(f"{path} needs two columns: a name, then its value. Add the names.")
    table = pd.DataFrame(rows, dtype=object).fillna("")
    key = table.isin(set(names)).sum().idxmax()
    is_named = table[key].isin(names).to_numpy()
    header = max(rows[: is_named.argmax() or 1][:5], key=lambda row: min(len(row), table.shape[1] - 1))  # R's is short
    titles = [""] * (table.shape[1] - len(header)) + header
    others = [i for i in table if i != key and not (i == 0 and table[0][is_named].str.isdigit().all())] or [1 - key]
    chosen = [i for i in others if title and titles[i].lower() == title.lower()]
    if not chosen and is_named.any() and (len(others) > 1 or (title and option)):
        hint = f"Say which with {option}" if option else f"Name the right one {title!r}"
        raise InputError(f"{path} has the columns {format_names((titles[i] for i in others), 30)}. {hint}.")
    pairs = table.loc[is_named, [key, (chosen or others)[0]]].drop_duplicates().to_numpy()
    values = pd.Series(pairs[:, 1], pairs[:, 0], dtype=object)
    values[values.str.lower().isin(MISSING)] = None
    if not values.index.is_unique:
        duplicates = sorted(set(values.index[values.index.duplicated()]))
        raise InputError(f"{path} gives different values for {format_names(duplicates)}. Keep one line for each.")
    return values


def read_gene_sets(path: PathLike) -> dict[str, list[str]]:
    """Read a `.gmt` file (name, description, genes), or a table with a set name and genes on each line."""
    first_gene = 2 if get_format_suffix(Path(path)) == ".gmt" else 1
    sets: dict[str, list[str]] = {}
    for row in read_rows(path):
        sets.setdefault(row[0], []).extend(row[first_gene:])
    return sets
