"""Python compiled for the GPU by `cupyx.jit`: our kernels, and the functions that they share with the CPU's."""

import warnings
from collections.abc import Callable
from functools import cache
from inspect import isfunction
from types import FunctionType
from typing import Any

import cupy
from cupyx import jit

_ELEMENTARY = {"abs": cupy.absolute, "exp": cupy.exp, "expm1": cupy.expm1, "log": cupy.log, "log1p": cupy.log1p}


@cache
def _compiled(function: Any, device: bool, **settings: Any) -> Any:
    """A copy of `function` in whose scope every function that it calls is compiled too."""
    known = function.__globals__ | settings | _ELEMENTARY
    scope = {name: known[name] for name in function.__code__.co_names if name in known}
    scope |= {name: _compiled(value, True, **settings) for name, value in scope.items() if isfunction(value)}
    # In this mode a Python float is a float64.
    return jit.rawkernel(mode="numpy", device=device)(FunctionType(function.__code__, scope))


def launch(
    kernel: Callable[..., None], blocks: int, threads: int, arguments: tuple[Any, ...], shared: int = 0, **settings: Any
) -> None:
    """Start `kernel` with `shared` bytes for each block. `settings` replace the globals of those names."""
    with warnings.catch_warnings():
        # The compiler says that it is experimental, and that it passes over decorators.
        warnings.filterwarnings("ignore", "cupyx.jit.rawkernel is experimental|Decorator share")
        _compiled(kernel, False, **settings)((blocks,), (threads,), arguments, shared)
