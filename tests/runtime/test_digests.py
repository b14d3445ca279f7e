import subprocess
import sys
import threading
from importlib import import_module, invalidate_caches

import pytest

from markovgames.runtime.digests import digest, examine

READERS = {
    "attribute": "import config\ndef prize(): return config.PRIZE",
    "name": "from config import PRIZE\ndef prize(): return PRIZE",
    "getattr": "import config\ndef prize(): return getattr(config, 'PRIZE')",
    "inner import": "def prize():\n import config\n return config.PRIZE",
    "inner from": "def prize():\n from config import PRIZE\n return PRIZE",
    "comprehension": "import config\ndef prize(): return [config.PRIZE for _ in 'a'][0]",
    "default": "import config\ndef prize(value=config.PRIZE): return value",
    "closure": "import config\nprize = (lambda value: lambda: value)(config.PRIZE)",
    "function attribute": "import config\ndef prize(): return prize.value\nprize.value = config.PRIZE",
    "cached": "import config, functools\n@functools.cache\ndef prize(): return config.PRIZE",
    "jitted": "import config, numba\n@numba.njit\ndef prize(): return config.PRIZE",
    "decorated": "import config, contextlib\n@contextlib.contextmanager\ndef prize(): yield config.PRIZE",
    "dataclass": "import config, dataclasses\n@dataclasses.dataclass\nclass prize:\n value: int = config.PRIZE",
    "enum": "import config, enum\nclass prize(enum.Enum):\n VALUE = config.PRIZE",
    "recursion in a set": "import config\ndef prize(): return ALL, config.PRIZE\nALL = {prize, 'a', 'b'}",
}


@pytest.fixture
def write_project(tmp_path, monkeypatch):
    """Writes a user's three modules, and returns their freshly imported `step`."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in ("config", "model", "play"):
            sys.modules.pop(name, None)

    def write(model, config):
        forget()
        for name, text in {
            "config": config,
            "model": model,
            "play": "import model\nstep = lambda: model.prize()",
        }.items():
            (tmp_path / f"{name}.py").write_text(text)
        invalidate_caches()
        return import_module("play").step

    yield write
    forget()


@pytest.mark.parametrize("model", READERS.values(), ids=READERS)
def test_a_function_counts_by_what_it_reads_through_other_modules(write_project, model):
    first, again, changed = (examine(write_project(model, f"PRIZE = {prize}")) for prize in (1, 1, 2))
    assert first == again != changed and None not in (first, changed)


def test_comments_docstrings_and_unread_globals_do_not_count(write_project):
    plain = digest(write_project("import config\ndef prize():\n print(config.PRIZE, end='')", "PRIZE = 1"))
    model = "import config\n\ndef prize():\n 'The prize.'\n # why\n print(config.PRIZE, end='')"
    assert digest(write_project(model, "import threading\nPRIZE, LOCK = 1, threading.Lock()")) == plain
    assert digest(write_project(model.replace("end", "sep"), "PRIZE = 1")) != plain


@pytest.mark.parametrize(
    "lookup", ["os.environ['PRIZE']", "os.getenv(config.NAME)", "[environ.get('PRIZE') for _ in 'a']"]
)
def test_an_environment_variable_counts_if_it_is_read(write_project, monkeypatch, lookup):
    step = write_project(f"import os, config\nfrom os import environ\ndef prize(): return {lookup}", "NAME = 'PRIZE'")
    digests = []
    for name, value in [("PRIZE", "1"), ("UNREAD", "1"), ("PRIZE", "2")]:
        monkeypatch.setenv(name, value)
        digests.append(digest(step))
    assert digests[0] == digests[1] != digests[2]


def test_another_process_agrees(write_project, tmp_path):
    here = digest(write_project(READERS["recursion in a set"], "PRIZE = {'x', 'y', 'z'}"))
    code = "import play; from markovgames.runtime.digests import digest; print(digest(play.step), end='')"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == here


def test_what_cannot_be_examined_never_matches_unless_the_caller_describes_it():
    locks = {threading.Lock()}
    assert examine(locks) is None and digest(locks) != digest(locks)

    def describe(thing):
        return [thing.locked()] if thing in locks else None

    before = examine(locks, describe)
    with next(iter(locks)):
        assert examine(locks, describe) not in (before, None)
    assert examine(locks, describe) == before
