"""Users' arrays on a GPU, or sent to one, as a source of rows; and predictions that stay there."""

import sys
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import cupy
import numpy as np

from steepest.arrays import Array, Matrix, Vector, on_gpu, to_host
from steepest.errors import InputError
from steepest.models import inputs
from steepest.models.problem import check_values
from steepest.models.targets import ChooseCoding, find_classes
from steepest.rows.block import ABSENT, Block, Predictor
from steepest.rows.gpu.source import GpuRows, using
from steepest.rows.gpu.storage import OnGpu
from steepest.rows.losses import Loss
from steepest.rows.streamed import float_type


def gpu_rows(
    X: Any, y: Any, weights: Any, offset: Any, choose_coding: ChooseCoding, number: int | None
) -> tuple[GpuRows, Loss]:
    """`X` comes from `inputs.as_matrix`. Targets are read where they lie, since they may be text."""
    with using(_device(X, number)):
        beside_y = _as_cupy if on_gpu(y) else to_host
        y, weights, offset = inputs.as_row_values(X.shape[0], *map(beside_y, (y, weights, offset)))
        if on_gpu(y) and weights is not None:
            weights = cupy.asarray(weights)
        coding = choose_coding(lambda: find_classes(y, weights))
        return send(X, coding.encode(y), weights, offset, number), coding.loss


def send(X: Any, y: Vector, weights: Vector | None, offset: Vector | None, number: int | None) -> GpuRows:
    """Whatever is not yet on GPU `number` is copied there."""
    with using(_device(X, number)):
        X = cupy.asarray(_as_cupy(X))
        if X.dtype.kind not in "biuf":
            raise InputError(f"X cannot be used: it must hold real numbers; got {X.dtype}")
        X = X.astype(float_type(X.dtype), order="F" if X.flags.f_contiguous else "C", copy=False)
        y, weights, offset = (
            ABSENT if each is None or not each.size else cupy.asarray(each) for each in (y, weights, offset)
        )
        return GpuRows.of(Block(OnGpu(X, 0, *X.shape), y, weights, offset))


def send_pieces(pieces: Any, number: int | None) -> GpuRows:
    """As `send`, for a sequence of its first four arguments, which the host need never hold all at once."""
    edges = np.cumsum([0, *(len(piece[0]) for piece in pieces)]).tolist()
    with using(_device(None, number)):
        wholes: list[Any] = [
            None if part is None else cupy.empty((edges[-1], *part.shape[1:]), part.dtype) for part in pieces[0]
        ]
        for piece, (low, high) in zip(pieces, pairwise(edges), strict=True):
            for whole, part in zip(wholes, piece, strict=True):
                if whole is not None:
                    whole[low:high] = cupy.asarray(part)
        X, y, weights, offset = wholes
        return send(X, y, weights, offset, number)


def predict_on_gpu(X: Any, offset: Any, predictor: Predictor, finish: Callable[[Matrix], Array]) -> Any:
    """Numbers come back as the kind of array that `X` is."""
    with using(_device(X, None)):
        rows = send(X, ABSENT, None, inputs.as_row_numbers("offset", _as_cupy(offset), X.shape[0]), None)
        scores = rows.blocks[0].scores(predictor)
        if not np.isfinite(scores.sum()):
            check_values(rows, None)
        answer = finish(scores)
        return sys.modules["torch"].from_dlpack(answer) if _is_tensor(X) and on_gpu(answer) else answer


def _is_tensor(values: Any) -> bool:
    return on_gpu(values) and hasattr(values, "detach")


def _as_cupy(values: Any) -> Any:
    """A tensor on a GPU as a CuPy array over the same memory. Anything else is left as it is."""
    if not _is_tensor(values):
        return values
    tensor = values.detach()
    return cupy.from_dlpack(tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor)


def _device(X: Any, number: int | None) -> Any:
    """The GPU that holds `X`, or else the one asked for, or else the current one."""
    if on_gpu(X):
        home = X.device.index if _is_tensor(X) else X.device.id
        if number not in (None, home):
            raise InputError(f"device names GPU {number}, but X lies on GPU {home}")
        return cupy.cuda.Device(home)
    return cupy.cuda.Device(number)
