import numpy as np
import pytest
from scipy import sparse

import dropkit as dk
from dropkit.workflow.job_options import JobOptions
from tests.helpers import matrix


@pytest.mark.parametrize(("value", "word"), [(-1, "negative"), (np.nan, "missing"), (np.inf, "infinite")])
def test_invalid_value_error_names_barcode_and_gene(value, word):
    with pytest.raises(dk.InputError, match=f"{word} values.*'cell1' and gene 'gene0'"):
        dk.qc(matrix([[1.0, 2], [value, 3]]))


def normalize_to_10k(x):
    return sparse.csr_matrix(x.multiply(1e4 / x.sum(axis=1)))


@pytest.mark.parametrize("step", [dk.qc, dk.call_cells, dk.impute])
@pytest.mark.parametrize(
    ("transform", "word"),
    [(normalize_to_10k, "normalised"), (np.log1p, "log"), (lambda x: normalize_to_10k(x).log1p(), "log")],
)
def test_transformed_values_are_rejected(raw, step, transform, word):
    raw.X = transform(raw.X)
    with pytest.raises(dk.InputError, match=f"look {word}"):
        step(raw)


def test_fractional_counts_are_accepted(raw):
    raw.X = raw.X.astype(np.float32)
    raw.X.data[::5] -= np.random.default_rng(0).uniform(0, 0.6, len(raw.X.data[::5]))
    assert dk.call_cells(raw).n_cells == 200


def test_index_outside_shape_never_reaches_kernel(raw):
    raw.X.indices[7] = raw.n_vars
    with pytest.raises(dk.InputError, match="outside its shape"):
        dk.qc(raw)


def test_only_zeros_are_rejected():
    with pytest.raises(dk.InputError, match="only zeros"):
        dk.qc(matrix([[0, 0], [0, 0]]))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"min_gene": 5}, "Did you mean min_genes"),
        ({"min_genes": 2.5}, "whole number"),
        ({"alphas": [0.5, 2]}, "from 0 to 1"),
        ({"thresh_methods": "best"}, "one of 'auto'"),
        ({"score_cutoff": float("nan")}, "must be from"),
    ],
)
def test_invalid_option_error_names_constraint(given, message):
    with pytest.raises(dk.InputError, match=message):
        JobOptions(**given)
