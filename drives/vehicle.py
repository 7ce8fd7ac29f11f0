"""nuPlan's Chrysler Pacifica, and the simulation's clock. Metres and seconds."""

WHEELBASE = 3.089
HALF_WIDTH = 1.1485
HALF_LENGTH = 2.588
AXLE_TO_CENTRE = 1.461

STEP_SECONDS = 0.1
LAST_STEP = 40
STEPS = LAST_STEP + 1
STEPS_PER_FRAME = 5

BATCH = 32
"""Plans simulated side by side, one a slot. Loops over slots are innermost, so that they vectorise."""
