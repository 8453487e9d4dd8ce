from dataclasses import replace
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import sparse, stats

import dropkit as dk
from benchmarks import designs
from dropkit.models.ambient import background as model
from dropkit.models.ambient import check
from dropkit.models.ambient.background import EmptyDroplets
from dropkit.models.ambient.removal import compute_posterior_background, remove_background
from dropkit.reports.methods import build_methods_paragraph
from dropkit.simulation.molecules import draw_counts
from tests.helpers import find_shared_file, simulate_small_sample


def correct_counts(counts, clusters, empty_droplets, seed=0):
    counts = sparse.csr_matrix(np.asarray(counts, dtype=np.float32))
    out, rows = counts.copy(), np.arange(counts.shape[0])
    result = remove_background(
        counts, rows, np.ravel(counts.sum(axis=1)), np.array(clusters), empty_droplets, seed, out.data
    )
    return out.toarray(), result


def test_two_types_in_uniform_ambient_hand_computed():
    # Each droplet holds 10 of each gene as ambient RNA. The other type's marker goes whole, and its own loses those 10.
    out, result = correct_counts(
        [[200, 10]] * 50 + [[10, 200]] * 50, [0] * 50 + [1] * 50, EmptyDroplets(np.full(2, 1e5), 20, 0.1)
    )
    assert out[:50].mean(axis=0) == pytest.approx([190, 0], abs=0.6)
    assert result.fractions == pytest.approx(20 / 210, abs=0.004)


def compute_nb_pmf(count, mean, shape):
    return stats.nbinom.pmf(count, shape, shape / (shape + mean))


@given(st.integers(1, 300), st.floats(0.01, 50), st.floats(0.01, 200), st.floats(0.01, 2))
def test_entry_posterior_matches_brute_force(count, background, own, own_shape):
    parts = np.arange(count + 1)
    weights = compute_nb_pmf(parts, background, model.PROFILE_SHAPE) * compute_nb_pmf(count - parts, own, own_shape)
    assume(weights.sum() > 1e-250)
    expected = parts @ weights / weights.sum()
    assert compute_posterior_background(count, background, own, own_shape) == pytest.approx(expected, rel=1e-3)


def test_fit_matches_brute_force_posterior_mode():
    rng = np.random.default_rng(0)
    own = rng.lognormal(8, 0.5, 40) * (np.arange(2)[:, None] == np.arange(40) % 2)
    library, cell_counts, ambient = own.sum(axis=0) / own.sum(), np.array([50, 50]), np.full(40, 0.5)
    pseudobulks = rng.poisson(own + np.outer(cell_counts, ambient) + 0.04 * np.outer(own.sum(axis=1), library)) * 1.0
    fit = model.fit_background(pseudobulks, cell_counts, EmptyDroplets(ambient * 1000, ambient.sum(), 0.3))

    totals, library = pseudobulks.sum(axis=1), pseudobulks.sum(axis=0) / pseudobulks.sum()
    levels = (pseudobulks * (pseudobulks - 1) / totals[:, None]).sum(axis=0) / pseudobulks.sum(axis=0)
    own_means = np.outer(totals, levels)[own == 0, None] * model.RATE_GRID

    def compute_log_posterior(multiples):
        means = (multiples[0] * np.outer(cell_counts, ambient) + multiples[1] * np.outer(totals, library))[own == 0]
        likelihoods = compute_nb_pmf(pseudobulks[own == 0, None], means[:, None] + own_means, model.PROFILE_SHAPE)
        log_prior = stats.norm.logpdf(np.log(multiples[0]), scale=0.02)
        return np.log(likelihoods @ np.r_[0.3, np.full(15, 0.7 / 15)]).sum() / np.sqrt(2) + log_prior

    mode = max(product(np.linspace(0.95, 1.05, 11), np.geomspace(0.002, 0.2, 200)), key=compute_log_posterior)
    assert (fit.ambient.sum() / ambient.sum(), fit.swapped.sum()) == pytest.approx(mode, rel=0.02)
    assert fit.converged and fit.swapped.sum() == pytest.approx(0.04, rel=0.15)


@given(st.integers(0, 10_000), st.integers(1, 4), st.booleans())
def test_counts_stay_whole_and_between_zero_and_raw_ones(seed, n_clusters, has_empty_droplets):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.lognormal(0, 2, (n_clusters, 30))[clusters := np.arange(40) % n_clusters]) + np.eye(40, 30)
    counts[:, 0] += 1
    empty_droplets = EmptyDroplets(counts.sum(axis=0), rng.uniform(1, 200), 0.4) if has_empty_droplets else None
    out, result = correct_counts(counts, clusters, empty_droplets, seed)
    assert (out % 1 == 0).all() and (out >= 0).all() and (out <= counts).all()
    assert result.removed.sum() == pytest.approx((counts - out).sum())


@pytest.mark.parametrize(("fraction", "max_error"), [(0.05, 0.35), (0.21, 0.12)])
def test_simulated_ambient_is_removed_from_real_cells(pbmcs, fraction, max_error):
    run = designs.build_ambient_design(designs.purify_cell_types(pbmcs, "type"), fraction, seed=5)
    dk.call_cells(run)
    result, rows = dk.remove_ambient(run), np.flatnonzero(run.obs["is_cell"] & (run.obs["truth"] == "singlet"))
    assert designs.measure_ambient_error(run, run.layers["clean"][rows], rows) < max_error
    assert result.figures["pct_ambient"] == pytest.approx(100 * fraction, rel=0.15)
    assert run.layers["clean"][~run.obs["is_cell"].to_numpy()].nnz == 0


def test_low_ambient_sample_changes_little(pbmcs):
    run = designs.build_ambient_design(designs.purify_cell_types(pbmcs, "type"), 0.005, seed=5)
    dk.call_cells(run)
    assert dk.remove_ambient(run).figures["pct_removed"] < 2


@pytest.mark.parametrize("is_raw", [True, False])
def test_other_species_is_removed_from_barnyard(is_raw):
    adata, is_human = designs.hide_species(dk.read(find_shared_file("data/droplets/barnyard*")))
    dk.call_cells(adata)
    if not is_raw:
        adata = type(adata)(adata[adata.obs["is_cell"]].X.copy())
    result, rows = dk.remove_ambient(adata), adata.obs["ambient_fraction"].notna().to_numpy()
    foreign, own = designs.measure_cross_species_removal(adata.X[rows], adata.layers["clean"][rows], is_human)
    assert foreign > 0.85 and own < 2
    assert ("estimated from the cells" in result.messages[0]) != is_raw


def test_rare_types_markers_shared_gene_and_gradient_survive(pbmcs):
    cells = designs.purify_cell_types(pbmcs, "type")
    cells = cells[(cells.obs["type"] != "B") | (np.cumsum(cells.obs["type"] == "B") <= 12)].copy()
    run = designs.build_ambient_design(cells, 0.2, seed=6)
    dk.call_cells(run)
    dk.remove_ambient(run)

    def both(kind, gene):
        part = run[(run.obs["type"] == kind) & run.obs["is_cell"], gene]
        return (part.layers[name].toarray().ravel() for name in ("own", "clean"))

    for kind, gene in (("B", "MS4A1"), ("B", "CD79A"), ("MNP", "LYZ"), ("T_CD4", "B2M")):
        own, clean = both(kind, gene)
        assert clean.sum() == pytest.approx(own.sum(), rel=0.15), gene
    assert np.corrcoef(*both("MNP", "S100A8"))[0, 1] > 0.99


def test_one_type_without_empty_droplets_is_not_changed():
    cells = simulate_small_sample(n_types=1, n_empty=0)
    result = dk.remove_ambient(cells)
    assert (cells.layers["clean"] != cells.X).nnz == 0 and "Nothing was changed" in result.messages[0]
    assert cells.obs["ambient_fraction"].isna().all()


def test_failed_self_check_is_reported_and_changes_no_count(raw, monkeypatch):
    expected = dk.clean(raw.copy(), ambient_check=False)
    assert "self-check passed" in dk.Job(raw.copy(), task="clean").run()[-1].messages[-1]

    def remove_nothing(*arguments):
        removal = remove_background(*arguments)
        return replace(removal, removed=0 * removal.removed)

    monkeypatch.setattr(check, "remove_background", remove_nothing)
    job = dk.Job(raw, task="clean")
    assert job.run()[0].verdict == "warn" and "failed its self-check" in build_methods_paragraph(job)[0]
    assert (job.cells.X != expected.X).nnz == 0


def get_gene_counts(cells, gene, layer=None):
    return cells[:, gene].to_df(layer).to_numpy().ravel()


def build_run_with_gene(pbmcs, own_counts, ambient_fraction, seed):
    """Return a raw run with the added gene "X", which is `ambient_fraction` of the ambient RNA."""
    counts = sparse.hstack([pbmcs.X, own_counts[:, None]], format="csr", dtype=np.int32)
    profile = np.r_[(1 - ambient_fraction) * np.ravel(pbmcs.X.sum(axis=0)) / pbmcs.X.sum(), ambient_fraction]
    parts = designs.add_ambient({"cell": counts}, profile, 120, np.random.default_rng(seed))
    run = designs.assemble(parts, pd.DataFrame(index=[*pbmcs.var_names, "X"]))
    run.obs["own"] = np.pad(own_counts, (0, run.n_obs - pbmcs.n_obs))
    return run


def test_gene_of_few_cells_in_every_type_is_kept_in_them(pbmcs):
    rng = np.random.default_rng(2)
    own_counts = (rng.random(pbmcs.n_obs) < 0.05) * np.rint(10 ** rng.uniform(1.5, 3.3, pbmcs.n_obs))
    cells = dk.clean(build_run_with_gene(pbmcs, own_counts, 0.03, 2))
    own, corrected = cells.obs["own"].to_numpy(), get_gene_counts(cells, "X")
    assert np.mean(corrected[own > 0] >= own[own > 0] / 2) >= 0.95
    assert corrected[own == 0].sum() <= 0.1 * get_gene_counts(cells, "X", "counts")[own == 0].sum()


def test_low_expression_of_dominant_ambient_gene_is_kept(pbmcs):
    pbmcs = designs.purify_cell_types(pbmcs, "type")  # their own ambient RNA lacks the added gene
    is_b_cell = (pbmcs.obs["type"] == "B").to_numpy()
    own_counts = is_b_cell * np.random.default_rng(3).negative_binomial(4, 0.12, pbmcs.n_obs)
    own_counts[np.flatnonzero(is_b_cell)[:40]] = 3000
    cells = dk.clean(build_run_with_gene(pbmcs, own_counts, 0.15, 3))
    own, corrected = cells.obs["own"].to_numpy(), get_gene_counts(cells, "X")
    is_low = (own > 0) & (own < 3000)
    assert corrected[is_low].sum() == pytest.approx(own[is_low].sum(), rel=0.25)


def test_rare_types_gene_is_removed_from_filtered_matrix(pbmcs):
    rng = np.random.default_rng(4)
    mean = np.ravel(pbmcs.X.sum(axis=0)) / pbmcs.X.sum()
    red = 0.2 * mean + 0.8 * (pbmcs.var_names == "LYAR")  # stands in for haemoglobin
    parts = {"blood": pbmcs.X, "red": draw_counts(red, np.full(40, 2500), rng)}
    cells = dk.clean(designs.assemble(designs.add_ambient(parts, 0.7 * mean + 0.3 * red, 100, rng, 0), pbmcs.var[[]]))
    blood = cells[cells.obs["truth"] == "blood"]
    assert get_gene_counts(blood, "LYAR").sum() <= 0.3 * get_gene_counts(blood, "LYAR", "counts").sum()


def test_fractional_counts_are_rounded_without_bias():
    cells = simulate_small_sample(n_types=1, n_empty=0)
    cells.X = cells.X.multiply(np.random.default_rng(0).uniform(0.85, 1.05, cells.n_vars).clip(max=1)).tocsr()
    dk.remove_ambient(cells)
    assert (cells.layers["clean"].data % 1 == 0).all()
    assert np.abs(cells.layers["clean"].sum(axis=0) - cells.X.sum(axis=0)).max() < 10


def test_row_order_changes_no_result():
    adata = simulate_small_sample(n_cells=400, dying_share=0.1, doublet_share=0.1)
    shuffled = dk.clean(adata[np.random.default_rng(0).permutation(adata.n_obs)].copy())
    expected = dk.clean(adata)
    assert (
        set(shuffled.obs_names) == set(expected.obs_names) and (shuffled[expected.obs_names].X != expected.X).nnz == 0
    )


def test_statistics_describe_clean_cells():
    adata = simulate_small_sample(n_cells=400, doublet_share=0.15)
    cells = dk.clean(adata)
    removed = 100 * (1 - cells.X.sum() / cells.layers["counts"].sum())
    assert cells.n_obs < 380 and adata.uns["dropkit"]["ambient"]["figures"]["pct_removed"] == pytest.approx(
        removed, 1e-4
    )
    assert sum(bar.get_height() for bar in dk.pl.ambient(adata).axes[0].patches) == cells.n_obs
    plt.close("all")


def test_raw_matrix_must_be_called_first(raw):
    with pytest.raises(dk.InputError, match="Call the cells first"):
        dk.remove_ambient(raw)
