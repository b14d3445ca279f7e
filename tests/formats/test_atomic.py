import signal
import subprocess
import sys

import pytest

from markovgames.formats.atomic import replacing

SAVE = """
import signal, sys, threading, time
from markovgames.formats.atomic import discarding_on_termination, replacing

def save():
    with replacing(sys.argv[1]) as file:
        file.write(b"new")
        print(flush=True)
        time.sleep(60)

"""
CALLERS = {
    "main thread": ("save()", -signal.SIGTERM),
    "command": (
        "with discarding_on_termination(): t = threading.Thread(target=save); t.start(); t.join()",
        -signal.SIGTERM,
    ),
    "own handler": ("signal.signal(signal.SIGTERM, lambda *_: sys.exit(7)); save()", 7),
}


@pytest.mark.parametrize("caller", CALLERS)
def test_termination_during_a_save_leaves_only_the_old_file(tmp_path, caller):
    (path := tmp_path / "game.zip").write_text("old")
    code, status = CALLERS[caller]
    with subprocess.Popen([sys.executable, "-c", SAVE + code, path], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert len(list(tmp_path.iterdir())) == 2
        process.terminate()
    assert (process.returncode, list(tmp_path.iterdir()), path.read_text()) == (status, [path], "old")


def test_a_save_leaves_the_handler_as_it_was(tmp_path):
    before = signal.getsignal(signal.SIGTERM)
    with replacing(tmp_path / "game.zip"):
        pass
    assert signal.getsignal(signal.SIGTERM) is before
