"""Which device a fit runs on. CuPy is loaded only once that is a GPU."""

import re
from typing import Any, NamedTuple

from scipy import sparse

from steepest.arrays import on_gpu
from steepest.descent.settings import Settings
from steepest.errors import InputError
from steepest.models.inputs import is_lazy

NO_BATCHES = (
    "mini-batches (batch_size, sgd and partial_fit) cannot be used on {}, since every step would wait for {}; "
    'leave method at "auto", or name a rule with no batch_size'
)


class Device(NamedTuple):
    """`number` is that of a GPU, if the user has named one."""

    gpu: bool
    number: int | None = None


def choose_device(device: Any, X: Any, settings: Settings | None = None) -> Device:
    """The device for `X`, having refused whatever cannot run there with these `settings`."""
    named = re.fullmatch(r"auto|cpu|cuda(?::([0-9]+))?", str(device))
    if named is None:
        raise InputError(f'device must be "auto", "cpu", "cuda" or a numbered GPU such as "cuda:1"; got {device!r}')
    gpu, batches = on_gpu(X) if named[0] == "auto" else named[0] != "cpu", settings and settings.batch_size
    if batches and is_lazy(X):
        raise InputError(NO_BATCHES.format("Dask data", "the network"))
    if (gpu or on_gpu(X)) and _is_sparse(X):
        raise InputError(
            "device cannot be a GPU for sparse rows, since its speed comes from reading dense ones in order; "
            "use the CPU, which takes SciPy's sparse matrices as they are"
        )
    if gpu and is_lazy(X):
        raise InputError("device cannot be a GPU for Dask data, whose rows stay on the workers; compute X first")
    if gpu and batches:
        raise InputError(NO_BATCHES.format("a GPU", "a kernel to start, which takes longer than the CPU's step"))
    number = int(named[1]) if named[1] else None
    if gpu:
        _require_gpu(number or 0)
    return Device(gpu, number)


def _is_sparse(X: Any) -> bool:
    return bool(sparse.issparse(X) or hasattr(X, "nnz") or "sparse" in str(getattr(X, "layout", "")))


def _require_gpu(number: int) -> None:
    try:
        import cupy
    except ImportError as error:
        raise InputError(
            'device needs CuPy for a GPU: pip install "steepest[cuda13]", or "steepest[cuda12]" for an older driver'
        ) from error
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise InputError(f"device needs an NVIDIA GPU and its driver, and none was found ({error})") from None
    if number >= count:
        raise InputError(f"device names GPU {number}, but the last is GPU {count - 1}")
