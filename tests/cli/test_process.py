import json
import signal
import subprocess
import sys

import pytest

import steepest

# Sends Ctrl-C from the descent's own history, so that the test waits for no clock.
INTERRUPTING = """
import os, signal
from steepest.cli import main
from steepest.core.history import Recorder

add = Recorder.add
def add_then_interrupt(self, iteration, *rest):
    add(self, iteration, *rest)
    if iteration >= 3:
        os.kill(os.getpid(), signal.SIGINT)
Recorder.add = add_then_interrupt
signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""
FOREVER = "--lr 1e-6 --tol 0 --max-iter 1000000000 --json"


def python(folder, *words):
    return subprocess.run([sys.executable, *words], cwd=folder, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    ("command", "unneeded"),
    [("--help", {"numpy", "rich"}), ("fit plants.csv --target grew", {"sklearn.base", "pandas.core"})],
)
def test_a_command_loads_only_what_it_needs(tmp_path, plants, command, unneeded):
    done = python(tmp_path, "-X", "importtime", "-m", "steepest", *command.split())
    assert done.returncode == 0
    assert not unneeded & {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "\x1b" not in done.stdout + done.stderr


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="needs POSIX signals")
@pytest.mark.parametrize(
    "command",
    [
        "minimize x^2 --start x=1",
        "compare x^2 --start x=1 --methods gd,adam",
        "fit plants.csv --target grew --out m.json",
    ],
)
def test_ctrl_c_prints_the_best_point_as_unfinished(tmp_path, plants, command):
    done = python(tmp_path, "-c", INTERRUPTING, *command.split(), *FOREVER.split())
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["verdict"]) == (1, "unfinished")
    if "out" in answer:
        assert steepest.load(tmp_path / "m.json").intercept_ == [answer["intercept"]]
