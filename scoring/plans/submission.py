"""Reads NAVSIM's submission file, a pickle of trajectories by token, without running any code it names.

Submissions come from other people. So every object in one is loaded as an inert record, NumPy's too, whose
own constructors trust the shapes and flags that they are given. Arrays are then made from the bytes alone.
"""

import io
import logging
import os
import pickle
import pickletools
import re
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...common.errors import InputError, pluralise
from ...drives.pickles import ArrayUnpickler
from ...tables.limits import check_unpacked_repeats
from .timing import QUANTITIES

logger = logging.getLogger(__name__)

MAX_FILE_BYTES = 256 << 20
MAX_PLANS = 250_000
MAX_OPCODES = 60 * MAX_PLANS  # A plan takes about 50.
_MAX_TUPLE_ITEMS = 1000
_FRAME_HEADER_BYTES = 9
_NAVSIM_CLASSES = (
    ("navsim.common.dataclasses", "Trajectory"),
    ("nuplan.planning.simulation.trajectory.trajectory_sampling", "TrajectorySampling"),
)
_NO_POSES = np.empty((0, 3))


def is_submission(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in (".pkl", ".pickle")


def read_submission(path: Path) -> pd.DataFrame:
    """The first-stage predictions as a table of plans, with the three fields of their sampling as columns.

    If the file merges several seeds' predictions, `plan` numbers them.
    """
    try:
        size = path.stat().st_size
        if size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB. Split it.")
        submission = _InertUnpickler(io.BufferedReader(io.BytesIO(_check_opcodes(path)))).load()
        return _to_table(_find_predictions(submission, path), path, size)
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"The submission {path} does not exist. Check the path.") from error
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise InputError(
            f"Cannot read the submission {path}: {str(error)[:300].rstrip('.')}. "
            "Give the whole file, as NAVSIM's run_create_submission_pickle.py writes it."
        ) from error


def _find_predictions(submission: object, path: Path) -> list[dict[Any, Any]]:
    """A dict of trajectories by token for each seed."""
    fields = submission if isinstance(submission, dict) else {}
    seeds = _as_seeds(fields.get("first_stage_predictions", fields.get("predictions")))
    if not any(seeds):
        raise InputError(
            f"{path} holds no first-stage predictions. A NAVSIM submission is a dict whose "
            "'first_stage_predictions' or 'predictions' has a Trajectory for each token."
        )
    if sum(map(len, seeds)) > MAX_PLANS:
        raise InputError(f"{path} is over the limit of {MAX_PLANS:,} plans. Split it.")
    if second_stage := sum(map(len, _as_seeds(fields.get("second_stage_predictions")))):
        logger.warning(
            f"Left out {pluralise(second_stage, 'second-stage prediction')} of {path}. "
            "Only the NAVSIM devkit scores those, on its synthetic scenes."
        )
    return seeds


def _as_seeds(predictions: object) -> list[dict[Any, Any]]:
    """NAVSIM 1.0 stores one dict, and later versions a list of them."""
    seeds = predictions if isinstance(predictions, list) else [predictions]
    return seeds if all(isinstance(seed, dict) for seed in seeds) else []  # pyright: ignore[reportReturnType]


def _to_table(seeds: list[dict[Any, Any]], path: Path, size: int) -> pd.DataFrame:
    rows, unpacked = [], 0
    for seed, trajectories in enumerate(seeds):
        for key, trajectory in trajectories.items():
            if not isinstance(token := _to_scalar(key), str):
                raise ValueError("a token is not text")
            fields = _fields_of(trajectory)
            poses = _to_array(fields.get("poses"))
            if poses is None or poses.shape[1:] != (3,) or poses.dtype.kind == "U":
                poses = _NO_POSES  # Its row is invalid, like any other plan that is misshapen.
            # Many tokens may share one array.
            unpacked += len(token) + poses.size * _NO_POSES.itemsize
            check_unpacked_repeats(path, size, unpacked)
            sampling = _fields_of(fields.get("trajectory_sampling"))
            timing = [_to_scalar(sampling.get(name)) for name in QUANTITIES]
            if not all(isinstance(value, int | float | None) for value in timing):
                raise ValueError(f"the trajectory_sampling of token {token[:80]!r} does not hold numbers")
            rows.append((token, seed, poses, *timing))
    table = pd.DataFrame(rows, columns=["token", "plan", "poses", *QUANTITIES])
    table = table.astype(dict.fromkeys(QUANTITIES, float))
    return table if len(seeds) > 1 else table.drop(columns="plan")


class _Record:
    """Stands in for a class or function: it keeps the arguments and the state that a pickle gives it."""

    name = ""
    args: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *args: Any) -> None:
        self.args = args

    def __setstate__(self, state: Any) -> None:
        self.state = state


@cache
def _make_stand_in(name: str) -> type[_Record]:
    return type(name, (_Record,), {"name": name})


class _InertUnpickler(ArrayUnpickler):
    def find_class(self, module_name: str, global_name: str, /) -> Any:
        if (module_name, global_name) not in _NAVSIM_CLASSES:
            super().find_class(module_name, global_name)  # It refuses all but NumPy's arrays.
        return _make_stand_in(global_name)


def _fields_of(value: object) -> dict[Any, Any]:
    """Of a `Trajectory` or a `TrajectorySampling`."""
    return value.state if isinstance(value, _Record) and isinstance(value.state, dict) else {}


def _to_scalar(value: object) -> object:
    array = _to_array(value)
    return value if array is None or array.ndim else array.item()


def _to_array(value: object) -> NDArray[Any] | None:
    """None unless it is the record of a NumPy array or scalar, of numbers or text."""
    match value:
        case _Record(name="_reconstruct", state=(_, shape, dtype, is_fortran, data)):
            order = "F" if is_fortran else "C"
        case _Record(name="_frombuffer", args=(data, dtype, shape, "C" | "F" as order)):  # protocol 5
            pass
        case _Record(name="scalar", args=(dtype, data)):
            shape, order = (), "C"
        case _:
            return None
    match data:
        case _Record(name="encode", args=(str(text), _)):  # protocol 2
            data = text.encode("latin1")
    match dtype, data:
        case _Record(args=(str(code), *_), state=(_, "<" | ">" | "|" as endian, *_)), bytes() | bytearray():
            if re.fullmatch(r"[fiu][1248]|U\d+", code):
                return np.frombuffer(data, endian + code).reshape(shape, order=order)
    return None


def _check_opcodes(path: Path) -> bytes:
    """The pickle, unless loading it would exhaust the memory or the stack. A few bytes can do either.

    Python allocates a memo as long as the highest index, and hashes a nested tuple by unbounded recursion.
    Frame headers, which are optional, are left out: a false one would make it skip to unchecked bytes.
    """
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES)
    parts, start = list[bytes](), 0
    stack, marks, memo = list[int](), list[int](), dict[Any, int]()  # of each object, the items hashed
    for count, (opcode, argument, position) in enumerate(pickletools.genops(data)):
        name = opcode.name
        if count > MAX_OPCODES:
            raise InputError(f"{path} is over the limit of {MAX_OPCODES:,} pickle opcodes. Split it.")
        if name in ("MEMOIZE", "PUT", "BINPUT", "LONG_BINPUT"):
            index = len(memo) if argument is None else argument
            if index > count:
                raise pickle.UnpicklingError("a memo index is out of range")
            memo[index] = stack[-1]
        elif name in ("GET", "BINGET", "LONG_BINGET"):
            stack.append(memo[argument])
        elif name == "MARK":
            marks.append(len(stack))
        elif name == "FRAME":
            parts.append(data[start:position])
            start = (position or 0) + _FRAME_HEADER_BYTES
        else:
            taken = opcode.stack_before
            if pickletools.markobject in taken:
                first = marks.pop() - taken.index(pickletools.markobject)
            else:
                first = len(stack) - len(taken)
            if first < (marks[-1] if marks else 0):
                raise pickle.UnpicklingError("it is damaged")
            if name.startswith("TUPLE"):
                items = 1 + sum(stack[first:])
            else:  # Whatever else takes an object may leave it on the stack.
                items = stack[first] if first < len(stack) else 1
            if items > _MAX_TUPLE_ITEMS:
                raise pickle.UnpicklingError(
                    f"a tuple holds over {_MAX_TUPLE_ITEMS:,} items, with nested ones"
                )
            stack[first:] = [items] * len(opcode.stack_after)
    return b"".join([*parts, data[start:]])
