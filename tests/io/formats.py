"""Writers of each pipeline's files, made from their documentation and not from dropkit's readers."""

import gzip
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse


def ids(adata):
    return [f"ID{i}" for i in range(adata.n_vars)]


def write_lines(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    data = content if isinstance(content, bytes) else "".join(f"{line}\n" for line in content).encode()
    path.write_bytes(gzip.compress(data) if path.suffix.lower() == ".gz" else data)
    return path


def write_mtx(path, values):
    entries = sparse.coo_matrix(values)
    lines = [f"{i + 1} {j + 1} {value}" for i, j, value in zip(entries.row, entries.col, entries.data)]
    header = [
        "%%MatrixMarket matrix coordinate real general",
        "%metadata",
        f"{values.shape[0]} {values.shape[1]} {len(lines)}",
    ]
    return write_lines(path, header + lines)


def tenx(adata, directory, genes="features.tsv.gz", end=".gz", columns=3, prefix=""):
    write_mtx(directory / f"{prefix}matrix.mtx{end}", adata.X.T)
    write_lines(directory / f"{prefix}barcodes.tsv{end}", adata.obs_names)
    kinds = adata.var.get("feature_types", ["Gene Expression"] * adata.n_vars)
    rows = zip(ids(adata), adata.var_names, kinds)
    write_lines(directory / f"{prefix}{genes}", [row[1] if columns == 1 else "\t".join(row[:columns]) for row in rows])
    return directory


def outs(adata, directory):
    tenx(adata[:1], directory / "outs/filtered_feature_bc_matrix")
    tenx(adata, directory / "outs/raw_feature_bc_matrix")
    return directory / "outs"


def _write_h5_group(group, adata):
    values = sparse.csc_matrix(adata.X.T)
    group["data"], group["indices"], group["indptr"] = values.data, values.indices.astype("i8"), values.indptr
    group["shape"], group["barcodes"] = values.shape, _encode_fixed(adata.obs_names)


def _encode_fixed(names):
    return np.array([name.encode() for name in names])


def h5_v3(adata, directory):
    with h5py.File(directory / "raw.h5", "w") as file:
        _write_h5_group(file.create_group("matrix"), adata)
        kinds = adata.var.get("feature_types", ["Gene Expression"] * adata.n_vars)
        for key, names in {"id": ids(adata), "name": adata.var_names, "feature_type": kinds}.items():
            file[f"matrix/features/{key}"] = _encode_fixed(names)
    return directory / "raw.h5"


def h5_v2(adata, directory, n_genomes=1):
    with h5py.File(directory / "raw.h5", "w") as file:
        for genome, columns in zip(("hg19", "mm10"), np.array_split(np.arange(adata.n_vars), n_genomes)):
            _write_h5_group(group := file.create_group(genome), adata[:, columns])
            group["genes"], group["gene_names"] = (
                _encode_fixed(np.array(ids(adata))[columns]),
                _encode_fixed(adata.var_names[columns]),
            )
    return directory / "raw.h5"


def kallisto(adata, directory):
    stem = directory / "counts_unfiltered/cells_x_genes"
    write_mtx(stem.with_suffix(".mtx"), adata.X)
    for suffix, names in {"barcodes": adata.obs_names, "genes": ids(adata), "genes.names": adata.var_names}.items():
        write_lines(stem.with_suffix(f".{suffix}.txt"), names)
    return directory


def alevin_fry(adata, directory):
    write_mtx(directory / "alevin/quants_mat.mtx", np.hstack(split_in_thirds(adata)))
    write_lines(directory / "alevin/quants_mat_rows.txt", adata.obs_names)
    write_lines(
        directory / "alevin/quants_mat_cols.txt", [name + end for end in ("", "-U", "-A") for name in adata.var_names]
    )
    return directory


def split_in_thirds(adata):
    values = adata.X.toarray()
    return values - values // 2 - values // 3, values // 2, values // 3


def kallisto_nac(adata, directory, with_total=False):
    stem = kallisto(adata, directory) / "counts_unfiltered/cells_x_genes"
    stem.with_suffix(".mtx").rename(stem.with_suffix(".total.mtx" if with_total else ".unused"))
    for state, values in zip(("mature", "nascent", "ambiguous"), split_in_thirds(adata)):
        write_mtx(stem.with_suffix(f".{state}.mtx"), values)
    return directory


def velocyto(adata, directory):
    raw = tenx(adata, directory / "Solo.out/Velocyto/raw", "features.tsv", "")
    (raw / "matrix.mtx").unlink()
    for state, values in zip(("spliced", "unspliced", "ambiguous"), split_in_thirds(adata)):
        write_mtx(raw / f"{state}.mtx", values.T)
    return directory


def starsolo(adata, directory):
    tenx(adata[:1], directory / "liver_Solo.out/Gene/raw")
    tenx(adata[:1], directory / "liver_Solo.out/GeneFull_Ex50pAS/filtered")
    tenx(adata, directory / "liver_Solo.out/GeneFull_Ex50pAS/raw")
    return directory


def multi_mappers(adata, directory):
    return (tenx(adata, directory) / "matrix.mtx.gz").rename(directory / "UniqueAndMult-EM.mtx.gz")


def multi(adata, directory):
    tenx(adata[:1], directory / "outs/per_sample_outs/a/count/sample_filtered_feature_bc_matrix")
    tenx(adata, directory / "outs/multi/count/raw_feature_bc_matrix")
    return directory


def multi_sample(adata, directory):
    tenx(adata, directory / "per_sample_outs/a/count/sample_filtered_feature_bc_matrix")
    return directory / "per_sample_outs/a"


def barnyard_v2(adata, directory):
    for genome, columns in zip(("hg19", "mm10"), np.array_split(np.arange(adata.n_vars), 2)):
        tenx(adata[:, columns], directory / "outs/raw_gene_bc_matrices" / genome, "genes.tsv", "", 2)
    return directory / "outs"


def simpleaf(adata, directory):
    by_id = adata.copy()
    by_id.var_names = ids(adata)
    alevin_fry(by_id, directory / "af_quant")
    write_lines(
        directory / "af_quant/gene_id_to_name.tsv", list(map("\t".join, zip(ids(adata), adata.var_names)))[::-1]
    )
    return directory


def rhapsody_zip(adata, directory):
    return Path(shutil.make_archive(directory / "s_RSEC_MolsPerCell_MEX", "zip", tenx(adata, directory / "mex")))


def loom(adata, directory):
    with h5py.File(directory / "s.loom", "w") as file:
        file["matrix"], file["layers/unspliced"] = adata.X.toarray().T.astype(float), split_in_thirds(adata)[1].T
        file["col_attrs/CellID"], file["row_attrs/Gene"] = (
            _encode_fixed(adata.obs_names),
            _encode_fixed(adata.var_names),
        )
    return directory / "s.loom"


def zarr(adata, directory):
    adata.write_zarr(directory / "s.zarr")
    return directory / "s.zarr"


def feature_counts(adata, directory, columns=("Chr", "Start", "End", "Strand", "Length")):
    frame = pd.DataFrame(adata.X.toarray().T, adata.var_names, adata.obs_names)
    values = {"Chr": "1;1", "Start": "11869;12010", "End": "12227;12057", "Strand": "+;+", "Length": 1735}
    for name in reversed(columns):
        frame.insert(0, name, values[name])
    title = '# Program:featureCounts v2.0.6; Command:"featureCounts" "-a" "genes.gtf"\n'
    return write_lines(directory / "counts.txt", (title + frame.to_csv(sep="\t", index_label="Geneid")).encode())


def append_rows(adata, directory, above=(), below=()):
    def edit(text):
        header, *rows = text.splitlines()
        first, last = ([name + ",9999" * adata.n_obs for name in names] for names in (above, below))
        return "\n".join([header, *first, *rows, *last])

    return table(adata, directory, edit=edit)


def flex(adata, directory, by_probe=False):
    """With a gene outside the probe set; or each gene's counts on two probes, and one that fails the filter."""
    n, values = adata.n_vars, adata.X.toarray()
    parts = [values // 2, values - values // 2] if by_probe else [values]
    names = [*list(adata.var_names) * len(parts), "EXCLUDED"]
    wide = AnnData(sparse.csr_matrix(np.hstack([*parts, values[:, :1] + 5])), adata.obs[[]])
    wide.var_names = [f"{name}|{i}" if by_probe else name for i, name in enumerate(names)]
    with h5py.File(h5_v3(wide, directory), "r+") as file:
        features = file["matrix/features"]
        features["target_sets/Probe Set v1"] = np.arange(len(names) - 1)
        if by_probe:
            features["gene_name"], features["filtered_probes"] = _encode_fixed(names), np.arange(len(names)) < 2 * n
            features["gene_id"] = _encode_fixed([*ids(adata) * 2, "ID0"])
    return directory / "raw.h5"


def parse(adata, directory):
    write_mtx(directory / "count_matrix.mtx", adata.X)
    write_lines(directory / "cell_metadata.csv", ["bc_wells,sample", *(f"{name},s1" for name in adata.obs_names)])
    write_lines(
        directory / "all_genes.csv",
        ["gene_id,gene_name,genome", *(f"{i},{name},hg38" for i, name in zip(ids(adata), adata.var_names))],
    )
    return directory


def h5ad(adata, directory, convert=sparse.csr_matrix):
    adata = adata.copy()
    adata.X = convert(adata.X.toarray())
    adata.write_h5ad(directory / "counts.h5ad")
    return directory / "counts.h5ad"


def table(adata, directory, name="counts.csv", genes_in="rows", edit=lambda text: text, **options):
    frame = pd.DataFrame(adata.X.toarray(), adata.obs_names, adata.var_names)
    frame = frame.T if genes_in == "rows" else frame
    return write_lines(directory / name, edit(frame.to_csv(lineterminator="\n", **options)).encode())


WRITERS = {
    "10x v3": tenx,
    "10x v2": lambda a, f: tenx(a, f, "genes.tsv", "", 2),
    "STARsolo": lambda a, f: tenx(a, f / "Solo.out/Gene/raw", "features.tsv", "").parents[2],
    "10x mixed, one column": lambda a, f: tenx(a, f, "features.tsv", ".gz", 1),
    "10x genes with three columns": lambda a, f: tenx(a, f, "genes.tsv.gz"),
    "GEO prefix": lambda a, f: tenx(a, f, prefix="GSM1_a.b_"),
    "the matrix file": lambda a, f: tenx(a, f) / "matrix.mtx.gz",
    "outs": outs,
    "h5 v3": h5_v3,
    "h5 v2": h5_v2,
    "h5 two genomes": lambda a, f: h5_v2(a, f, 2),
    "kallisto": kallisto,
    "alevin-fry": alevin_fry,
    "kallisto nac": kallisto_nac,
    "kallisto nac with its total": lambda a, f: kallisto_nac(a, f, True),
    "Velocyto": velocyto,
    "STARsolo with introns and a prefix": starsolo,
    "STARsolo multi-mappers": multi_mappers,
    "multi": multi,
    "multi, one sample": multi_sample,
    "10x v2 barnyard": barnyard_v2,
    "simpleaf": simpleaf,
    "BD zip": rhapsody_zip,
    "loom": loom,
    "zarr": zarr,
    "featureCounts": feature_counts,
    "featureCounts, lengths only": lambda a, f: feature_counts(a, f, ["Length"]),
    "HTSeq": lambda a, f: append_rows(a, f, below=["__no_feature", "__ambiguous", "__alignment_not_unique"]),
    "STAR": lambda a, f: append_rows(a, f, above=["N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"]),
    "Flex": flex,
    "Flex probes": lambda a, f: flex(a, f, True),
    "Parse": parse,
    "h5ad": h5ad,
    "h5ad dense": lambda a, f: h5ad(a, f, np.asarray),
    "h5ad CSC": lambda a, f: h5ad(a, f, sparse.csc_matrix),
    "csv": table,
    "inDrop": lambda a, f: table(a, f, "s.counts.tsv.gz", "columns", sep="\t", index_label="barcode"),
    "Drop-seq": lambda a, f: table(a, f, "s.dge.txt.gz", sep="\t", index_label="GENE"),
    "R": lambda a, f: table(a, f, "s.txt", sep=" ", index_label=False, quoting=2),
    "spreadsheet": lambda a, f: table(
        a, f, "S.CSV", sep=";", edit=lambda text: "\ufeffCounts;;\r\n;;\r\n" + text.replace("\n", "\r\n") + ";;\r\n"
    ),
}
