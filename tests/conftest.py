import os
from pathlib import Path

import pytest
from hypothesis import settings

for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The directory of openly licensed brain data (`qtim/`, `aomic/`), which the repository does not hold."""
    directory = Path(os.environ.get("ATROPHYGRAPH_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("the real test data are absent: set ATROPHYGRAPH_TEST_DATA to their directory")
    return directory
