"""Where a batch's egos are at each step, worked out for all slots at once so that the rules only look up."""

import numpy as np

from ...common.compiling import Record, compiled, inlined, record_type
from ...drives.vehicle import BATCH, HALF_LENGTH, HALF_WIDTH, STEP_SECONDS, STEPS
from ..geometry.boxes import Box, corner, ego_box, slide
from ..geometry.grid import pixel_of
from ..simulation.traffic import LOOKAHEAD_STEPS, Traffic, bins_of, nearby

FOOTPRINTS = record_type(
    **dict.fromkeys(("x", "y", "cos", "sin", "speed"), (np.float64, (STEPS, BATCH))),
    **dict.fromkeys(("bins", "swept_bins", "centre_pixel"), (np.uint32, (STEPS, BATCH))),
    corner_pixels=(np.uint32, (4, STEPS, BATCH)),
    steps_near_traffic=(np.int64, BATCH),
    off_route_metres=(np.float64, STEPS),
    lane_steps=(np.int64, STEPS),
)
"""By [step, slot], in the ego frame: the box centre (m), the heading, the unsigned speed (m/s), the traffic
bins of the box and of its sweep over 0.9 s, and its pixels in the grid. `steps_near_traffic` has a bit for
each step at which `nearby` finds anything in the sweep. The last two fields are scratch."""


@inlined
def box_at(egos: Record, step: int, slot: int) -> Box:
    x, y = egos.x[step, slot], egos.y[step, slot]
    return Box(x, y, egos.cos[step, slot], egos.sin[step, slot], HALF_LENGTH, HALF_WIDTH)


@compiled
def place_egos(egos: Record, motion: Record, traffic: Traffic, first_speed: float, count: int) -> None:
    """Fill the first `count` slots from those of `motion`."""
    for slot in range(count):
        egos.steps_near_traffic[slot] = 0
    for step in range(STEPS):
        for slot in range(count):
            cos, sin = motion.cos[step, slot], motion.sin[step, slot]
            ego = ego_box(motion.x[step, slot], motion.y[step, slot], cos, sin)
            egos.x[step, slot], egos.y[step, slot] = ego.x, ego.y
            egos.cos[step, slot], egos.sin[step, slot] = cos, sin
            egos.speed[step, slot] = abs(motion.speed[step, slot]) if step else first_speed
        for slot in range(count):
            ego = box_at(egos, step, slot)
            half_sweep = egos.speed[step, slot] * STEP_SECONDS * (LOOKAHEAD_STEPS / 2)
            egos.bins[step, slot] = bins_of(ego)
            egos.swept_bins[step, slot] = bins_of(slide(ego, half_sweep, HALF_LENGTH + half_sweep))
            egos.centre_pixel[step, slot] = pixel_of(ego.x, ego.y)
            for index in range(4):
                egos.corner_pixels[index, step, slot] = pixel_of(*corner(ego, index))
        for word in range(len(traffic.masks)):
            for slot in range(count):
                is_near = nearby(traffic, word, step, egos.swept_bins[step, slot]) != 0
                egos.steps_near_traffic[slot] |= is_near << step
