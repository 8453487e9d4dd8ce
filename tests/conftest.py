import matplotlib
import pytest
from hypothesis import settings

import dropkit as dk
from dropkit.cli import main
from dropkit.core import parallel
from tests.helpers import simulate_small_sample

matplotlib.use("agg")
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def _raw():
    return simulate_small_sample()


@pytest.fixture
def raw(_raw):
    """200 cells among 2,200 barcodes."""
    return _raw.copy()


@pytest.fixture
def called(raw):
    dk.call_cells(raw)
    return raw


@pytest.fixture
def raw_path(raw, tmp_path):
    dk.write(raw, tmp_path / "sample.h5ad")
    return tmp_path / "sample.h5ad"


@pytest.fixture
def cells():
    return dk.simulation.umi_cells(n_cells=300, n_genes=800, n_types=3, depth=1500, seed=1)


@pytest.fixture
def pooled_modules(monkeypatch):
    """Cuts even small inputs into many pieces, and lists the modules whose work went to a pool of threads."""
    modules, pool = [], parallel._map_on_pool
    monkeypatch.setattr("dropkit.core.sparse._NONZEROS_PER_CHUNK", 20_000)
    monkeypatch.setattr("dropkit.models.imputers.imputer._ENTRIES_PER_TILE", 2_000)
    monkeypatch.setattr(
        parallel, "_map_on_pool", lambda work, *rest: modules.append(work.__module__) or pool(work, *rest)
    )
    return modules


@pytest.fixture
def command(capsys):
    """Run `dropkit` in this process. Returns its exit status and what it printed as errors."""

    def run(*arguments):
        status = main(list(map(str, arguments)))
        return status, capsys.readouterr().err

    return run
