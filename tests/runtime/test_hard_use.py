"""Read-only installs, full disks and little memory, each in a process of its own."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import markovgames as mg

pytest.importorskip("resource")

USE_A_KERNEL = "import markovgames as mg; print(mg.games.combination_lock(horizon=2).backward_order)"


def python(code, limit="", **options):
    limiting = f"import resource; resource.setrlimit(resource.RLIMIT_{limit})\n" if limit else ""
    return subprocess.run(
        [sys.executable, "-c", limiting + code], capture_output=True, text=True, timeout=120, **options
    )


def command(*arguments):
    return f"import sys; from markovgames.cli.main import run; sys.exit(run({list(map(str, arguments))}))"


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    """A file in place of each cache folder stops even root."""
    shutil.copytree(Path(mg.__file__).parent, tmp_path / "markovgames", ignore=shutil.ignore_patterns("__pycache__"))
    for package in tmp_path.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], os.devnull)
    assert python(USE_A_KERNEL, cwd=tmp_path, env=os.environ | nowhere).stdout == "[2 1 0]\n"
    assert not list(tmp_path.rglob("*.nbk"))


def test_kernels_run_when_the_disk_is_too_full_to_cache_them(tmp_path):
    result = python(USE_A_KERNEL, "FSIZE, (500, 500)", env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)})
    assert (result.stdout, result.stderr) == ("[2 1 0]\n", "")


@pytest.mark.parametrize("suffix", [".zip", ".csv", ".xlsx"])
def test_a_full_disk_leaves_the_old_file_whole(tmp_path, suffix):
    (target := tmp_path / f"game{suffix}").write_text("old")
    result = python(command("convert", "patrol:size=3", target), "FSIZE, (5000, 5000)")
    assert result.returncode == 2 and result.stderr.startswith(f"error: {target}: File too large\n")
    assert (list(tmp_path.iterdir()), target.read_text()) == ([target], "old")


@pytest.mark.parametrize("name", ["game.zip", "game.xlsx"])
def test_a_small_file_that_unpacks_past_the_memory_is_refused(tmp_path, name):
    with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("header.json", bytes(200_000_000))
    result = python(command("info", tmp_path / name), "AS, (2 << 30, 2 << 30)")
    assert result.returncode == 2 and " is free" in result.stderr
