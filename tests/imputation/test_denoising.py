import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import sparse

import dropkit as dk
from benchmarks.imputation import imputed, score_denoising, split_molecules
from dropkit.models.imputers.denoiser import CellModel
from tests.helpers import find_shared_file


def test_model_without_structure_hand_computed():
    # The mean is 4, and the variance beyond Poisson is 12, so the dispersion is 0.75: (1 + 0.75 y) x 4 / (1 + 3).
    model = CellModel(np.ones(2), np.zeros((2, 0), "f4"), sparse.csr_matrix((2, 2), dtype="f4"), 1)
    assert model.denoise_columns(np.array([[0], [8]])).ravel() == pytest.approx([1, 7])


@pytest.mark.parametrize(("name", "train_fraction"), [("pbmc4k", 0.5), ("mixology_3", 0.1), ("hashed", 0.5)])
def test_denoising_correlates_with_held_out_counts_better_than_magic(name, train_fraction):
    train, held_out = split_molecules(dk.read(find_shared_file(f"data/cells/{name}*")).X, train_fraction, 1)
    denoised, magic = imputed(train, keep_observed=False), imputed(train, "magic")
    assert score_denoising(denoised, held_out) > score_denoising(magic, held_out)


@pytest.mark.parametrize("method", ["auto", "lasso"])
def test_stored_model_gives_values_of_dense_layer(cells, tmp_path, method):
    totals = np.ravel(cells.X.sum(axis=1))
    expected = imputed(cells.X, keep_observed=False)[:, [40, 20]] * (np.median(totals) / totals)[:, None]
    dk.impute(cells, method=method, check=False)
    dk.write(cells, tmp_path / "cells.h5ad")
    values = dk.get_denoised_expression(dk.read(tmp_path / "cells.h5ad"), cells.var_names[[40, 20]])
    assert values.index.equals(cells.obs_names) and values.to_numpy() == pytest.approx(expected, rel=1e-3)


def test_stored_model_serves_subsets_and_normalised_objects(cells):
    dk.impute(cells)
    gene = cells.var_names[cells.var["marker_of"] == "type 1"][0]
    expected = dk.get_denoised_expression(cells, gene)
    subset = cells[::2, 10:].copy()
    subset.layers["counts"], subset.X = subset.X, subset.X.log1p()
    assert dk.get_denoised_expression(subset, gene, layer="counts")[gene].corr(expected[gene]) > 0.9
    with pytest.raises(dk.InputError, match="layer"):
        dk.get_denoised_expression(subset, gene)


def test_default_pairs_show_imputed_points_and_options_override_them():
    cells = dk.simulation.umi_cells(n_cells=600, n_genes=3000, n_types=3, depth=1000)
    dk.impute(cells)
    for figure in (dk.pl.gene_pair(cells), dk.pl.cell_pair(cells)):
        before, after = (ax.lines[1].get_xydata() for ax in figure.axes)
        assert len(before) > 10 and (before != after).any(axis=1).all()
    assert "true_type" in dk.pl.correlation_by_type(cells).axes[0].get_title("left")
    dk.impute(cells, gene_pair=cells.var_names[[30, 31]], cell_pair=cells.obs_names[[5, 6]])
    assert dk.pl.gene_pair(cells).axes[0].get_ylabel().startswith(cells.var_names[31])
    assert dk.pl.cell_pair(cells).axes[0].get_xlabel().startswith(cells.obs_names[5])
    plt.close("all")
