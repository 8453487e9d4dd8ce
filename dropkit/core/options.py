"""The options that belong to no one step."""

from dataclasses import dataclass

from dropkit.core.option_spec import Options, option


@dataclass(frozen=True, kw_only=True)
class StepOptions(Options):
    layer: str | None = option(None, str, "Layer that holds the raw counts, or 'raw' for .raw, when X does not.")
    seed: int = option(18, int, "Seed of every random choice.", min_value=0, max_value=2**32 - 1)
    n_jobs: int = option(
        -1, int, "Threads to use; -1 for all cores. Results do not depend on it.", min_value=-1, short="-j"
    )


@dataclass(frozen=True, kw_only=True)
class FileOptions(Options):
    genes_in: str | None = option(
        None, str, "Where a table has its genes.", choices=("rows", "columns"), label="Table has genes in"
    )
    name: str | None = option(None, str, "Start of the output files' names; the input's name if not given.")
    overwrite: bool = option(
        False, bool, "Replace another sample's or task's files of the same name, and discard saved manual edits."
    )


@dataclass(frozen=True, kw_only=True)
class OutputOptions(Options):
    impute: bool = option(False, bool, "Go on to impute the cells.")
    csv: bool = option(False, bool, "Also write dropkick's table of scores and labels.")
    export: bool = option(False, bool, "Also write the cells as a 10x directory and .h5, with a barcode table.")
