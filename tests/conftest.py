import os
from pathlib import Path

import pytest

# Tests run in parallel processes, where BLAS threads would only spin against each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numba
import numpy as np
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


def pytest_runtest_setup(item):
    if item.get_closest_marker("compiled") and numba.config.DISABLE_JIT:
        pytest.skip("too slow in plain Python")


@pytest.fixture
def duopoly_file():
    return ROOT / "examples" / "duopoly.csv"


@pytest.fixture
def samples():
    """A folder of other projects' files, which we do not redistribute."""
    folder = Path(os.environ.get("MARKOVGAMES_SAMPLES", ROOT.parent / "shared" / "samples"))
    if not folder.is_dir():
        pytest.skip("set MARKOVGAMES_SAMPLES to a folder of sgamesolver's tables and Gambit's games")
    return folder


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process, and returns (exit status, stdout, stderr)."""
    from markovgames.cli.main import run

    def call(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return call


@pytest.fixture(autouse=True, scope="session")
def silent_arithmetic_when_uncompiled():
    """Kernels divide by zero and wrap integers on purpose, and only plain NumPy would warn of that."""
    with np.errstate(**({"all": "ignore"} if os.environ.get("NUMBA_DISABLE_JIT") == "1" else {})):
        yield
