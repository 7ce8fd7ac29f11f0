"""Choose the frames of a clip that are evenly spaced and cheap to decode."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .sampling import Sampling

_LARGEST_SHIFT_S = 0.5
_LARGEST_SNAP_S = 0.1
LONGEST_GAP_S = 1.0
_SHIFTS_TRIED = 12


class Choice(NamedTuple):
    """Positions among packets in decoding order."""

    shown: list[int]
    """In time order."""
    needed: list[int]
    """Those that the decoder must get for them: from a keyframe up to its group's last shown packet."""
    last_keyframe: int
    """Later clips need nothing before this."""


def choose_frames(
    times: NDArray[np.float64], is_key: NDArray[np.bool_], start_s: float, end_s: float, sampling: Sampling
) -> Choice | None:
    """All sample times shift together, to fall on as many keyframes as they can. None if there is a gap.

    `times` has the time at which each packet is shown, and the first packet is a keyframe.
    """
    inside = np.flatnonzero((times >= start_s) & (times < end_s))
    middles = np.array(sampling.times(start_s, end_s))
    if not len(inside) or np.abs(times[inside] - middles[:, None]).min(axis=1).max() > LONGEST_GAP_S:
        return None
    keyframe = np.maximum.accumulate(np.where(is_key, np.arange(len(times)), 0))
    # A frame shown before its own keyframe refers to the group before.
    keyframe = np.where(times < times[keyframe], keyframe[np.maximum(keyframe - 1, 0)], keyframe)
    step = (end_s - start_s) / len(middles)
    # A frame may be off by this much: either way to be a keyframe, and otherwise early, which is cheaper.
    snap = min(_LARGEST_SNAP_S, step / 5)
    apparent, bonus = times[inside] + ~is_key[inside] * snap, is_key[inside] * snap

    def shifted_by(shift: float) -> Choice:
        nearest = inside[(np.abs(apparent - (middles + shift)[:, None]) - bonus).argmin(axis=1)]
        needed = np.zeros(len(times), bool)
        for position in nearest:
            needed[keyframe[position] : position + 1] = True
        shown = list(dict.fromkeys(nearest.tolist()))
        return Choice(shown, np.flatnonzero(needed).tolist(), int(keyframe[nearest].max()))

    if len(middles) == 1:
        # A lone frame stands for the whole clip, so it is the one on screen at the middle.
        only = int(inside[np.lexsort((np.abs(times[inside] - middles), times[inside] > middles))[0]])
        return Choice([only], list(range(keyframe[only], only + 1)), int(keyframe[only]))
    # The first frame is an anchor too, for a video that has no more frames than are wanted.
    anchors = np.r_[times[inside][is_key[inside]], times[inside].min()]
    shifts = ((anchors - start_s + 1e-6) % step - step / 2).round(3)
    tried = list(dict.fromkeys([0.0, *shifts[np.abs(shifts) <= _LARGEST_SHIFT_S].tolist()]))[:_SHIFTS_TRIED]
    return min(map(shifted_by, tried), key=lambda choice: (-len(choice.shown), len(choice.needed)))
