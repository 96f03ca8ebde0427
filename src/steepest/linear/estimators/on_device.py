"""Arrays of PyTorch, CuPy, JAX and the like as an estimator's arguments. They stay where they lie."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import array_api_compat as compat
import numpy as np

from steepest.arrays import is_on_device
from steepest.errors import InputError
from steepest.linear.estimators.offsets import Offsets
from steepest.rows.devices.array import DeviceArray
from steepest.rows.devices.device import Device

Others = ParamSpec("Others")
Answer = TypeVar("Answer")


def where_x_lies(
    method: Callable[Concatenate[Any, Any, Others], Answer],
) -> Callable[Concatenate[Any, Any, Others], Answer]:
    """Let a method of `X` take any library's arrays as positional arguments, and answer an array in X's library.

    It gets a `DeviceArray` for each array on X's device, and NumPy's for the others. Arrays in the host's memory are
    not copied, so they keep the compiled kernels.
    """

    @wraps(method)
    def placed(self: Any, X: Any, /, *others: Others.args, **keywords: Others.kwargs) -> Answer:
        if not is_foreign(X):
            return method(self, X, *(_placed(each, None) for each in others), **keywords)
        device = Device.of(X := _plain("X", X))
        if device.is_host:
            answer = method(self, _placed(X, None), *(_placed(each, None) for each in others), **keywords)
        else:
            with device.in_use():
                answer = method(self, _placed(X, device), *(_placed(each, device) for each in others), **keywords)
        return _returned(answer, device)  # type: ignore[no-any-return]

    return placed


def on_host(values: Any) -> Any:
    """Another library's array as NumPy's. Anything else is returned as it is."""
    return _placed(values, None)


def is_foreign(values: Any) -> bool:
    if values is None or isinstance(values, np.ndarray | np.generic | Offsets):
        return False
    if type(values).__module__.startswith(("cupyx.scipy.sparse", "jax.experimental.sparse")):
        return True
    return hasattr(type(values), "__dlpack_device__") and bool(compat.is_array_api_obj(values))


def _plain(name: str, array: Any) -> Any:
    """`array` without its record for autodiff, if it is dense and on one device."""
    is_tensor = compat.is_torch_array(array)
    if "sparse" in (str(array.layout) if is_tensor else type(array).__module__):
        raise InputError(
            f"{name} is a sparse array of {type(array).__module__.partition('.')[0]}, and only dense ones can be "
            "used where they lie; make it dense, or pass a SciPy sparse matrix to fit on the CPU"
        )
    if compat.is_jax_array(array) and len(array.devices()) > 1:
        raise InputError(f"{name} is spread over {len(array.devices())} devices; put it on one with jax.device_put")
    return array.detach() if is_tensor else array


def _placed(values: Any, device: Device | None) -> Any:
    if isinstance(values, Offsets):
        return Offsets(_placed(values.offset, device), _placed(values.exposure, device)) if values.given else values
    if not is_foreign(values):
        return values
    own = Device.of(array := _plain("an argument", values))
    return DeviceArray(array, own) if own == device and array.ndim else own.download(array)


def _returned(answer: Any, device: Device) -> Any:
    """Labels that are text have no form but NumPy's."""
    if is_on_device(answer):
        return device.handed_back(answer.data)
    if isinstance(answer, np.ndarray) and answer.dtype.kind in "biuf":
        return device.upload(answer)
    return answer
