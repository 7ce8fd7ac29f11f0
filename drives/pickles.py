"""Loads pickles of plain data and NumPy arrays, without running any code that they name.

Allowing only NumPy's names is not enough. Its constructors trust their arguments, so a pickle could pass
raw bytes off as pointers to objects. Here they are reached only through stand-ins that check.
"""

import math
import pickle
from typing import Any, NoReturn

import numpy as np

_NUMPY_SCALAR: Any = np.float64(0).__reduce__()[0]


class _DataType:
    """Takes only the byte order from a pickled dtype's state, which also has flags and sizes."""

    def __init__(self, code: str, *_: object) -> None:
        self.dtype = np.dtype(str(code))

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array(np.ndarray):
    """An array that is filled once, and only with as many values as its shape says."""

    __slots__ = ()

    def __new__(cls, *_: object) -> NoReturn:
        raise pickle.UnpicklingError("it builds an array in a way that NumPy's pickles do not")

    def __setstate__(self, state: Any, /) -> None:
        version, shape, data_type, is_fortran, data = state
        dtype = np.dtype(data_type)
        if self.size or (dtype.hasobject and (dtype.kind != "O" or len(data) != math.prod(shape))):
            raise pickle.UnpicklingError("an array's values do not match its shape")
        np.ndarray.__setstate__(self, (version, shape, dtype, is_fortran, data))


def _make_scalar(data_type: _DataType, data: bytes) -> Any:
    if data_type.dtype.hasobject:
        raise pickle.UnpicklingError("it has a NumPy scalar that holds an object")
    return _NUMPY_SCALAR(data_type.dtype, data)


def _array_from_buffer(data: bytes, data_type: _DataType, shape: Any, order: Any, axes: Any = None) -> Any:
    array = np.frombuffer(bytearray(data), data_type.dtype)
    return array.reshape(shape, order=order) if axes is None else array.reshape(shape).transpose(axes)


_CONSTRUCTORS: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): _Array,
    ("numpy", "dtype"): _DataType,
    ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
    ("numpy.core.multiarray", "scalar"): _make_scalar,
    ("numpy.core.numeric", "_frombuffer"): _array_from_buffer,
    # How protocol 2 spells an array's bytes.
    ("_codecs", "encode"): lambda text, _encoding: text.encode("latin1"),
    ("__builtin__", "bytes"): lambda: b"",
}


class ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module_name: str, global_name: str, /) -> Any:
        key = (module_name.replace("numpy._core", "numpy.core"), global_name)
        if key not in _CONSTRUCTORS:
            raise pickle.UnpicklingError(
                f"it asks for {module_name}.{global_name}, and only plain data and NumPy arrays are loaded"
            )
        return _CONSTRUCTORS[key]
