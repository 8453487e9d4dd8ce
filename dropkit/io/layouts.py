"""Locate the matrix and its barcode and gene files in a pipeline's output. Imports no large library."""

import re
from dataclasses import dataclass
from pathlib import Path

from dropkit.core.errors import InputError, format_names
from dropkit.io.paths import get_format_suffix


@dataclass(frozen=True)
class Layout:
    """One pipeline's file names, as patterns that follow a shared prefix such as GEO's."""

    pipeline: str
    matrix: str
    barcodes: str
    genes: str


_10X_NAMES = r"barcodes\.(tsv|txt)", r"(features|genes)\.(tsv|txt)"
_KALLISTO_NAMES = r"\.barcodes\.txt", r"\.genes\.txt"
LAYOUTS = (
    Layout("Parse", "(DGE|count_matrix)", r"cell_metadata\.csv", r"(all_)?genes\.csv"),
    Layout("alevin-fry", "quants_mat", r"quants_mat_rows\.txt", r"quants_mat_cols\.txt"),
    Layout("kallisto-bustools", r"(\.(total|mature|nascent|ambiguous|cell|nucleus))?", *_KALLISTO_NAMES),
    Layout("10x", r"(matrix|UniqueAndMult-\w+|(un)?spliced|ambiguous)", *_10X_NAMES),
    Layout("10x", ".*", *_10X_NAMES),
)
# Where pipelines put their matrices, below the directory that a user is likely to point at, from the best down.
_DIRECTORIES = (
    *("outs", "multi", "count", r".*Solo\.out", "af_quant", "alevin", "all-sample"),
    # Counts that include introns are what today's pipelines use, and nuclei have little else.
    *("GeneFull_Ex50pAS", "GeneFull_ExonOverIntron", "GeneFull", "Gene", "Velocyto"),
)
_RAW = (
    r"(sample_)?raw_(feature_bc_matrix|gene_bc_matrices_h5)\.h5",
    r"(sample_)?raw_(feature_bc_matrix|gene_bc_matrices)",
    r"raw|counts_unfiltered|DGE_unfiltered|.*_Unfiltered_MEX\.zip",
)
_FILTERED = (
    r"(sample_)?filtered_(feature_bc_matrix|gene_bc_matrices_h5)\.h5",
    r"(sample_)?filtered_(feature_bc_matrix|gene_bc_matrices)",
    r"filtered|counts_filtered|DGE_filtered|(?!.*_Unfiltered_).*_MEX\.zip",
)
_SINGLE_FILES = (".h5", ".h5ad", ".loom")
SPLICING = {
    "spliced": "spliced",
    "mature": "spliced",
    "unspliced": "unspliced",
    "nascent": "unspliced",
    "ambiguous": "ambiguous",
}


class MatrixNotFoundError(InputError):
    """The directory contains no count matrix."""


@dataclass(frozen=True)
class MatrixFiles:
    pipeline: str
    matrix: Path
    barcodes: Path
    genes: Path


def find_matrices(path: Path, filtered: bool = False) -> list[Path]:
    """Return the matrix file under `path`, or its parts by genome or splicing state. Raw unless `filtered`."""
    if path.is_file() or path.suffix == ".zarr":
        return [path]
    items = sorted(item for item in path.iterdir() if not item.name.startswith("."))
    # A file beside its own compressed copy is one matrix.
    candidates = list(
        {item.name.removesuffix(".gz"): item for item in items if get_format_suffix(item) == ".mtx"}.values()
    )
    parts = [item for item in candidates if get_splicing_state(item)]
    if len(parts) == len(set(map(get_splicing_state, parts))) > 1:
        return parts
    candidates = [
        item for item in candidates if "UniqueAndMult" not in item.name
    ] or candidates  # STARsolo's multi-mapper variants
    for pattern in (*_FILTERED, *_DIRECTORIES) if filtered else (*_RAW, *_DIRECTORIES, *_FILTERED):
        candidates = candidates or [item for item in items if re.fullmatch(pattern, item.name)]
    candidates = candidates or sorted(path.glob("per_sample_outs/*/"))
    candidates = candidates or [
        item for item in items if item.suffix in _SINGLE_FILES and "molecule_info" not in item.name
    ]
    candidates = candidates or [item for item in items if any(item.glob("*matrix.mtx*"))]
    if not candidates:
        raise MatrixNotFoundError(
            f"{path} holds no count matrix. Give the directory with matrix.mtx, or a matrix file itself."
        )
    if len(candidates) > 1 and not path.name.endswith(
        "_gene_bc_matrices"
    ):  # Cell Ranger 2 has a directory for each genome
        names = (item.relative_to(path).as_posix().removesuffix(".gz") for item in candidates)
        raise InputError(f"{path} holds several samples: {format_names(names, 20)}. Give the path of one of them.")
    return [matrix for item in candidates for matrix in find_matrices(item, filtered)]


def get_splicing_state(matrix: Path) -> str | None:
    return SPLICING.get(re.split(r"[._]", matrix.name.rpartition(".mtx")[0])[-1])


def find_companion_files(matrix: Path) -> MatrixFiles:
    """Return the barcode and gene files of the `.mtx` file `matrix`."""
    siblings = sorted(matrix.parent.iterdir())

    def find_sibling(prefix: str, pattern: str) -> Path | None:
        regex = re.compile(re.escape(prefix) + pattern + r"(\.(gz|bz2|xz))?", re.IGNORECASE)
        return next((item for item in siblings if regex.fullmatch(item.name)), None)

    missing = []
    for layout in LAYOUTS:
        if match := re.fullmatch(rf"(.*?){layout.matrix}\.mtx(\.\w+)?", matrix.name, re.IGNORECASE):
            barcodes, genes = find_sibling(match[1], layout.barcodes), find_sibling(match[1], layout.genes)
            if barcodes and genes:
                return MatrixFiles(layout.pipeline, matrix, barcodes, genes)
            missing.append(
                " and ".join(name for name, file in (("barcodes", barcodes), ("features (genes)", genes)) if not file)
            )
    raise InputError(f"{matrix} has no {min(missing, key=len)} file beside it. Put all three files in one directory.")
