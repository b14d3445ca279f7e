import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numba
import pytest

import markovgames as mg
from markovgames.runtime.kernel_cache import kernel_key

INNER = """
from typing import NamedTuple
from numba.extending import overload
from markovgames.runtime.compilation import inlined, reduction

class Pair(NamedTuple):
    left: float
    right: float

class Other(NamedTuple):
    only: float

@inlined
def weigh(pair):
    "Weighs a pair."
    return WEIGHTS[0] * pair.left + 1

def by_class(implementations):
    def dispatch(record):
        return implementations[type(record)](record)

    @overload(dispatch)
    def choose(record):
        chosen = implementations[record.instance_class]
        return lambda record: chosen(record)

    return dispatch

@inlined
def unrelated(other):
    return other.only * 3

def left():
    raise ValueError("a message")

WEIGHTS = (10, 20)
score = by_class({Pair: weigh})
"""
OUTER = """
from markovgames.runtime.compilation import kernel
from inner import left, score

@kernel
def outer(pair):
    return score(pair) + 0 * pair.left  # a comment
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Imports the two modules afresh, after edits. Gives the kernel's answer, and whether it had to be compiled."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")

    def call(old="", new=""):
        assert old in INNER + OUTER
        for name, text in {"inner": INNER, "outer": OUTER}.items():
            (tmp_path / f"{name}.py").write_text(text.replace(old, new))
        try:
            outer = import_module("outer").outer
            answer = outer(import_module("inner").Pair(left=1.0, right=2.0))
        finally:
            del sys.modules["inner"], sys.modules["outer"]
        return answer, bool(outer.stats.cache_misses)

    assert call() == (11, True)
    return call


def test_edits_that_change_no_machine_code_compile_nothing(run):
    for edit in [
        ("a message", "another message"),
        ("Weighs a pair.", "Weighs."),
        ('"Weighs a pair."', ""),
        ("# a comment", "# another"),
        ("@kernel", "\n\n@kernel"),
        ("def left():", "def left(unused=0):"),
        ("{Pair: weigh}", "{Other: unrelated, Pair: weigh}"),
    ]:
        assert run(*edit) == (11, False), edit


def test_edits_that_change_the_machine_code_compile_again(run, monkeypatch):
    for old, new, answer in [
        ("left + 1", "left + 2", 12),
        ("(10, 20)", "(30, 20)", 31),
        ("left: float\n    right: float", "right: float\n    left: float", 11),
        ("@inlined\ndef weigh", "@reduction\ndef weigh", 11),
        ("0 * pair", "5 * pair", 16),
    ]:
        assert run(old, new) == (answer, True), new
    assert run() == (11, False)
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", not numba.config.BOUNDSCHECK)
    assert run() == (11, True)


def test_a_damaged_file_is_replaced(run, tmp_path):
    [file] = tmp_path.rglob("*.nbk")
    whole = file.read_bytes()
    for damaged in (b"", whole[:1000], whole[:1000] + bytes(1000) + whole[2000:]):
        file.write_bytes(damaged)
        assert [run(), run()] == [(11, True), (11, False)]


def test_files_that_nobody_uses_are_deleted(run, tmp_path):
    [used] = tmp_path.rglob("*.nbk")
    abandoned = [used.with_name(name) for name in ("gone.nbk", "gone.nbi", "gone.nbc")]
    for file in (used, bytecode := used.with_name("kept.pyc"), *abandoned):
        file.touch()
        os.utime(file, (0, 0))
    assert [run(), run("left + 1", "left + 2")] == [(11, False), (12, True)]
    assert used.exists() and bytecode.exists() and not any(file.exists() for file in abandoned)


def test_a_callee_inside_the_library_counts_too(tmp_path):
    package = tmp_path / "markovgames"
    shutil.copytree(Path(mg.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    header = "from markovgames.runtime.compilation import inlined, kernel\n"
    (package / "outer.py").write_text(f"{header}from markovgames import inner\n@kernel\ndef f(): return inner.g()")
    for comment, answer, misses in [("", 1, 1), ("# why", 1, 0), ("", 22, 1)]:
        (package / "inner.py").write_text(f"{header}{comment}\n@inlined\ndef g(): return {answer}")
        code = "from markovgames.outer import f; print(f(), len(f.stats.cache_misses))"
        assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) == b"%d %d\n" % (answer, misses)


def test_every_kernel_of_the_library_can_be_cached():
    root = Path(mg.__file__).parent
    files = [file for file in root.rglob("*.py") if "\n@kernel" in file.read_text()]
    modules = [import_module(".".join(file.relative_to(root.parent).with_suffix("").parts)) for file in files]
    kernels = [value for module in modules for value in vars(module).values() if numba.extending.is_jitted(value)]
    assert kernels and [kernel for kernel in kernels if kernel_key(kernel) is None] == []
