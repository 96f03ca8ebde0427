"""Compilation by Numba: without the GIL, cached on disk, and announced when it really happens."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import overload, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fast-math would assume away the NaN and inf that divergence and bad input are found by.
_FUSED = {"contract"}
_REORDERED = {"contract", "reassoc"}
_COMPILED: set[Callable[..., Any]] = set()


def kernel(function: Function) -> Function:
    """Compile `function` for calls from Python and from other kernels. Its sums may be reordered."""
    return _compile(function)


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates nothing, and so need not count references each time it passes an array on."""
    return _compile(function, _nrt=False)


def _compile(function: Function, **options: bool) -> Function:
    # Numba's cache misses edits to a callee in another file, so those files become part of the name.
    digest = hashlib.sha256(b"".join(_source(name) for name in sorted(_modules_behind(function.__module__))))
    function.__qualname__ += "_" + digest.hexdigest()[:8]
    compiled = numba.njit(nogil=True, fastmath=_REORDERED, error_model="numpy", **options)(function)
    try:  # noqa: SIM105
        compiled.enable_caching()
    except RuntimeError:
        pass  # No folder is writable, so each process compiles for itself.
    _COMPILED.add(compiled)
    return cast(Function, compiled)


def share(function: Function) -> Function:
    """Let kernels call a plain function, inlined, with its arithmetic kept in the order written."""
    if function not in _COMPILED:
        register_jitable(fastmath=_FUSED, error_model="numpy", forceinline=True)(function)
        _COMPILED.add(function)
    return function


def share_unfused(name: Callable[..., Any], function: Callable[..., Any]) -> None:
    """Let kernels call `function` as `name`, inlined, with every operation rounded as Python rounds it."""
    options = {"fastmath": False, "error_model": "numpy", "forceinline": True}
    overload(name, jit_options=options, strict=False)(lambda *arguments: function)


def by_layout(rowwise: Function, columnwise: Callable[..., Any], sparse: Callable[..., Any]) -> Function:
    """One name, for use in kernels, for the three ways to walk the matrix given as the first argument."""

    def dispatch(*arguments: Any) -> Any:
        raise TypeError("this function exists only inside kernels")

    def choose(matrix: Any, *others: Any) -> Callable[..., Any]:
        if not isinstance(matrix, numba.types.Array):
            return sparse
        return rowwise if matrix.layout == "C" else columnwise

    options = {"fastmath": _REORDERED, "error_model": "numpy", "forceinline": True}
    overload(dispatch, jit_options=options, strict=False)(choose)
    dispatch.__module__ = rowwise.__module__
    _COMPILED.add(dispatch)
    return cast(Function, dispatch)


def _modules_behind(name: str) -> set[str]:
    """A module, and those whose compiled functions it imports, however indirectly."""
    known = {id(function) for function in _COMPILED}
    callees = {value.__module__ for value in vars(sys.modules[name]).values() if id(value) in known}
    return {name}.union(*(_modules_behind(callee) for callee in callees - {name}))


@cache
def _source(module: str) -> bytes:
    return Path(str(sys.modules[module].__file__)).read_bytes()


class _Announcer(event.Listener):  # type: ignore[misc]
    said = False

    def on_start(self, happening: Any) -> None:
        if not self.said and happening.data["dispatcher"] in _COMPILED:
            self.said = True
            print("steepest: compiling for this kind of job; later runs skip this.", file=sys.stderr)

    def on_end(self, happening: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
