import subprocess
import sys

import pytest

import markovgames as mg


@pytest.mark.parametrize("package", [mg, mg.report])
def test_every_listed_name_exists_and_no_other(package):
    assert dir(package) == sorted(package.__all__) != []
    assert all(hasattr(package, name) for name in package.__all__) and not hasattr(package, "absent")


def test_help_and_the_version_import_no_numerical_library():
    code = "import sys; from markovgames.cli.main import run; run(['--help']); run(['--version']); print(*sys.modules)"
    *text, modules = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert text[-1] == f"markovgames {mg.__version__}"
    assert {"numba", "numpy", "pandas", "scipy"}.isdisjoint(modules.split())
