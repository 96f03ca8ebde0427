import importlib
import io
import os
import sys
import threading

import pytest
from numba.core.compiler_lock import global_compiler_lock

from steepest import jit
from tests.forking import in_a_child

SOURCE = "from steepest.jit import kernel\n\n@kernel\ndef triple(x):\n    return 3 * x\n"
NESTED = """from steepest.jit import kernel, subroutine

@subroutine
def double(x):
    return 2 * x

@kernel
def triple(x):
    return double(x) + x
"""


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Gives a small kernel as a new process would find it, with its cache under `tmp_path`."""
    name = f"kernel_{os.urandom(4).hex()}"
    (tmp_path / f"{name}.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")

    def load():
        sys.modules.pop(name, None)
        return importlib.import_module(name).triple

    return load


def zeroed_code(data):
    start = max(data.find(b"\x7fELF"), len(data) // 8) + 64
    return data[:start] + bytes(200) + data[start + 200 :]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[: len(data) // 2], zeroed_code])
def test_a_damaged_cache_is_compiled_again_and_mended(tmp_path, fresh, suffix, damage):
    fresh()(2)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    for hits in (0, 1):
        triple = fresh()
        assert (triple(2), len(triple.stats.cache_hits)) == (6, hits)


def test_a_subroutine_is_linked_from_its_cache_and_runs_from_python_too(tmp_path, fresh):
    (module,) = tmp_path.glob("*.py")
    module.write_text(NESTED)
    assert fresh()(2) == 6
    (index,) = tmp_path.rglob("*triple*.nbi")
    index.unlink()
    triple = fresh()
    assert (triple(2), len(triple.stats.cache_hits)) == (6, 0)
    assert sys.modules[module.stem].double(2) == 4


def test_code_for_another_signature_is_not_run(tmp_path, fresh):
    triple = fresh()
    triple(2), triple(0.5)
    first, second = sorted(tmp_path.rglob("*.nbc"))
    second.write_bytes(first.read_bytes())
    assert fresh()(0.5) == 1.5


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, fresh, suffix):
    fresh()(2)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.unlink()
    file.mkdir()
    assert fresh()(2) == 6


@pytest.mark.parametrize("terminal", [False, True])
def test_compiling_is_announced_once_and_only_on_a_terminal(fresh, monkeypatch, terminal):
    monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
    stream.isatty = lambda: terminal
    jit._announce_once.cache_clear()
    triple = fresh()
    triple(2), triple(0.5)
    assert stream.getvalue().count("compiling") == terminal


def test_a_child_forked_while_another_thread_compiles_can_compile(fresh):
    triple, started = fresh(), threading.Event()

    def compile_slowly():
        with global_compiler_lock:
            started.set()
            threading.Event().wait(0.1)

    threading.Thread(target=compile_slowly).start()
    started.wait()
    assert in_a_child(lambda: triple(2)) == 6
