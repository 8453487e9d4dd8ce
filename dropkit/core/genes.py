"""Find genes by name, ID or pattern."""

import fnmatch
import re
import string
from collections.abc import Iterable

import numpy as np
import pandas as pd

from dropkit.core.errors import InputError, format_names

# The 37 genes of each mitochondrial genome. Mouse IDs are consecutive, but for mt-Nd4l.
_HUMAN_MITO = (
    "198695 198712 198727 198763 198786 198804 198840 198886 198888 198899 198938 209082 210049 210077 210082 210100 "
    "210107 210112 210117 210127 210135 210140 210144 210151 210154 210156 210164 210174 210176 210184 210191 210194 "
    "210195 210196 211459 212907 228253"
)
_MITO_IDS = {f"ENSG00000{number}" for number in _HUMAN_MITO.split()} | {
    f"ENSMUSG{number:011}" for number in (*range(64336, 64362), *range(64363, 64373), 65947)
}
_UPPER = str.maketrans(string.ascii_lowercase, string.ascii_uppercase)  # upper() can change a name's length
_IDS = {
    "mito": _MITO_IDS,
    "nuclear": {"ENSG00000251562", "ENSG00000245532", "ENSMUSG00000092341", "ENSMUSG00000092274"},  # MALAT1, NEAT1
}
# On upper-case names. Cell Ranger prefixes them with the genome when there are two, and R turns a hyphen into a dot.
_NAMES = {
    # Most animals; the worm; Arabidopsis.
    "mito": r"MT[-:.].*|NDUO-[1-6]|NDFL-4|CT[BC]-[1-3]|ATP-6|MTCE\.\d+|ATMG\d{5}",
    "ribo": r"RP[LS]\d+[AXYL]?\d?|RPLP[012]|RPSA",
    "hb": r"HB[ABDEGMQZ]\d?|HB[AB]-\w+",
    "nuclear": r"MALAT1|NEAT1",
}
# Ensembl's names in pig, macaque and birds. COX1 and ND1 can be aliases of other genes, so most must be present.
_BARE_MITO = r"ND[1-6]|ND4L|COX?[1-3]|COI{1,3}|ATP[68]|CYTB"
_SPIKE_IN = r"G?ERCC[-._]?\d{5}|SIRV\d{1,3}"
# Reads that HTSeq and STAR gave to no gene.
_UNASSIGNED = r"(__)?(no_feature|too_low_aQual|not_aligned|alignment_not_unique)|__ambiguous"
_UNASSIGNED += r"|N_(unmapped|multimapping|noFeature|ambiguous)"
_NAME_COLUMNS = re.compile(
    r"(?i)(gene|feature|ensembl|hgnc|external_gene)?[ ._]?(symbol|name|id|short_name)s?|genes?|features?|original_name"
)


def _list_name_columns(var: pd.DataFrame) -> list[list[str]]:
    columns = [values for name, values in var.items() if _NAME_COLUMNS.fullmatch(str(name))]
    return [list(map(str, names.tolist())) for names in (var.index, *columns)]


class GeneNames:
    """All names of all genes in one string. One regex search of it is many times faster than one per name."""

    def __init__(self, var: pd.DataFrame) -> None:
        names = [name for naming in _list_name_columns(var) for name in naming]
        self.n_genes, self.text = (
            len(var),
            "\n" + "\n".join(name.replace("\n", " ") for name in names).translate(_UPPER),
        )
        self.starts = np.cumsum([0, *(len(name) + 1 for name in names)])

    def match_pattern(self, pattern: str) -> np.ndarray:
        mask = np.zeros(self.n_genes, dtype=bool)
        result = [match.start() for match in re.finditer(rf"(?m)[\n_](?:{pattern})(?:-\d)?(?=_|$)", self.text)]
        mask[(np.searchsorted(self.starts, result, side="right") - 1) % self.n_genes] = True
        return mask

    def match_gene_set(self, name: str) -> np.ndarray:
        ids = rf"|(?:{'|'.join(sorted(_IDS[name]))})(?:\.\d+)?" if name in _IDS and "ENS" in self.text else ""
        mask = self.match_pattern(_NAMES[name] + ids)
        if name == "mito" and (strip_layer := self.match_pattern(_BARE_MITO)).sum() >= 6:
            mask |= strip_layer
        return mask


def find_gene_sets(var: pd.DataFrame, mito_genes: Iterable[str] = ()) -> dict[str, np.ndarray]:
    """Return masks of the mitochondrial, ribosomal, haemoglobin and nuclear genes, by name or Ensembl ID."""
    names = GeneNames(var)
    sets = {name: names.match_gene_set(name) for name in _NAMES}
    return sets | {"mito": find_genes(var, mito_genes)} if mito_genes else sets


def find_spike_ins(var: pd.DataFrame) -> np.ndarray:
    return GeneNames(var[[]]).match_pattern(_SPIKE_IN)


def find_unassigned_features(var: pd.DataFrame) -> np.ndarray:
    names = var.index.astype(str)
    result = np.asarray(names.str.fullmatch(_UNASSIGNED), dtype=bool)
    return result | (names == "ambiguous") if result.any() else result  # HTSeq's name before 0.5.4


def find_antibodies(var: pd.DataFrame) -> np.ndarray:
    """Return a mask of BD Rhapsody antibodies and sample tags, which only their name suffix identifies."""
    return np.asarray(var.index.astype(str).str.endswith(("|pAbO", "|stAbO")), dtype=bool)


def find_genes(var: pd.DataFrame, requested: Iterable[str], *, strict: bool = True) -> np.ndarray:
    """Return a mask of the genes whose name or ID is in `requested`, or matches it as a case-insensitive glob."""
    requested, name_columns = list(requested), _list_name_columns(var)
    mask = np.any([pd.Index(names).isin(requested) for names in name_columns], axis=0)
    known = set().union(*name_columns)
    unknown = []
    for pattern in (name for name in requested if name not in known):
        match = re.compile(fnmatch.translate(pattern), re.IGNORECASE).match
        result = np.array([any(map(match, names)) for names in zip(*name_columns)])
        mask |= result
        if not result.any():
            unknown.append(pattern)
    if unknown and strict:
        raise InputError(
            f"No gene matches {format_names(unknown)}. The genes have names like {format_names(var.index[:3])}."
        )
    return mask
