import io
import pickle

import numpy as np
import pytest

from drivemosaic.drives.pickles import ArrayUnpickler

RECONSTRUCT, SCALAR = np.empty(0).__reduce__()[0], np.float64(0).__reduce__()[0]


class Reduced:
    """Pickles as the given call, with the given state."""

    def __init__(self, *recipe):
        self.recipe = recipe

    def __reduce__(self):
        return self.recipe


def load(value, protocol=4):
    return ArrayUnpickler(io.BytesIO(pickle.dumps(value, protocol))).load()


def array_with(shape, dtype, data):
    return Reduced(RECONSTRUCT, (np.ndarray, (0,), b"b"), (1, shape, dtype, False, data))


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_arrays_and_scalars_come_back_as_they_were(protocol):
    grid = np.arange(24.0).reshape(2, 3, 4)
    arrays = [grid, np.asfortranarray(grid), grid.transpose(1, 0, 2), grid.astype(">f4"), grid > 5, grid[:0]]
    arrays += [np.array(["car", "pedestrian"]), np.array(["red", None], object), np.array(3)]
    for before, after in zip(arrays, load(arrays, protocol), strict=True):
        assert (after.shape, after.dtype.kind, after.tolist()) == (
            before.shape,
            before.dtype.kind,
            before.tolist(),
        )
        assert np.array_equal(pickle.loads(pickle.dumps(after)), before)
    scalars = [np.float32(0.5), np.int64(7), np.str_("a"), np.bool_(True)]
    assert [(type(each), each) for each in load(scalars, protocol)] == [
        (type(each), each) for each in scalars
    ]


OBJECTS_WITHOUT_FLAGS = Reduced(np.dtype, ("O8", False, True), (3, "|", None, None, None, -1, -1, 0))


@pytest.mark.parametrize(
    "value",
    [
        Reduced(np.ndarray, ((1,), "O", bytes(8))),
        array_with((1,), OBJECTS_WITHOUT_FLAGS, bytes(8)),
        array_with((8,), OBJECTS_WITHOUT_FLAGS, bytes(8)),
        array_with((1000,), np.dtype(object), [None]),
        array_with((1000,), np.dtype(float), bytes(8)),
        Reduced(SCALAR, (OBJECTS_WITHOUT_FLAGS, bytes(8))),
    ],
)
def test_bytes_never_pass_for_objects_or_for_more_than_they_are(value):
    with pytest.raises((pickle.UnpicklingError, TypeError, ValueError)):
        load(value)
