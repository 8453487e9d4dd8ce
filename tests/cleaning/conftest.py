import pytest

import dropkit as dk
from benchmarks.designs import drop_mixed_cells
from tests.helpers import find_shared_file


@pytest.fixture(scope="session")
def pbmcs():
    return drop_mixed_cells(dk.read(find_shared_file("data/cells/pbmc4k*")))
