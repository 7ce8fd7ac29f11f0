"""Puts a result into words: which rule failed, when, and against what."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...common.compiling import Record
from ...drives.scene import CATEGORIES
from ...drives.vehicle import LAST_STEP, STEP_SECONDS
from ...tables.epdms import EXTENDED_COMFORT
from ..rules.collisions import FRONT_CONTACT, OUT_OF_LANE, STOPPED_OBJECT
from ..rules.comfort import LIMITS, RMS_LIMITS, Rollout, rms_differences
from ..rules.evaluate import Workspace
from ..rules.road import DIRECTION_WINDOW_STEPS, LANE_KEEPING_STEPS
from ..scorer import SceneScorer

_CONTACTS = {
    STOPPED_OBJECT: "hits {}, which is standing",
    FRONT_CONTACT: "hits {} with its front",
    OUT_OF_LANE: "touches {} with its side, while across lanes or off the road",
}


@dataclass(frozen=True)
class Finding:
    """A rule that a plan breaks."""

    rule: str
    """The sub-score's column name."""
    score: float
    """Before the human filter."""
    forgiven: bool
    """Whether the human driver fails this rule too, so that it counts as 1."""
    what: str
    """What happened, as a sentence."""
    seconds: float | None = None
    """From the scene's current frame; negative in the logged past."""
    against: str | None = None
    """A track token or a lane connector's id."""


def rule_findings(
    scorer: SceneScorer, result: Record, scores: dict[str, float], workspace: Workspace
) -> Iterator[Finding]:
    """`scores` are the result's sub-scores before the human filter."""

    def finding(rule: str, what: str, step: int | None = None, against: str | None = None) -> Finding:
        seconds = None if step is None else round(int(step) * STEP_SECONDS, 1)
        return Finding(rule, scores[rule], rule in scorer.forgiven, what, seconds, against)

    def describe(index: int) -> tuple[str, str]:
        track = str(scorer.objects.tracks[index])
        return f"{CATEGORIES[scorer.objects.categories[index]].replace('_', ' ')} {track}", track

    if scores[rule := "no_at_fault_collisions"] < 1:
        name, track = describe(result["collision_object"])
        contact = _CONTACTS[result["collision_blame"]].format(name)
        yield finding(rule, f"The ego {contact}.", result["collision_step"], track)
    if scores[rule := "drivable_area_compliance"] < 1:
        yield finding(rule, "A corner of the ego is outside the drivable area.", result["off_road_step"])
    if scores[rule := "driving_direction_compliance"] < 1:
        metres, seconds = result["off_route_metres"], DIRECTION_WINDOW_STEPS * STEP_SECONDS
        what = f"The ego has driven {metres:.1f} m outside the route's lanes within {seconds:.1f} s."
        yield finding(rule, what, result["off_route_step"])
    if scores[rule := "traffic_light_compliance"] < 1:
        connector = str(scorer.red_lanes[result["red_shape"]].id)
        what = f"The ego touches lane connector {connector}, whose light is red."
        yield finding(rule, what, result["red_step"], connector)
    if scores[rule := "ego_progress"] < 1:
        metres, best = result["progress_metres"], scorer.reference_metres
        yield finding(rule, f"The ego advances {metres:.1f} m along the route, against a safe {best:.1f} m.")
    if scores[rule := "time_to_collision_within_bound"] < 1:
        name, track = describe(result["ttc_object"])
        seconds = result["ttc_ahead"] * STEP_SECONDS
        what = f"Holding its speed and heading, the ego would touch {name} {seconds:.1f} s later."
        yield finding(rule, what, result["ttc_step"], track)
    if scores[rule := "lane_keeping"] < 1:
        what = f"The ego has been off the route's centreline for {LANE_KEEPING_STEPS * STEP_SECONDS:.0f} s."
        yield finding(rule, what, result["lane_step"])
    present = len(scorer.world.past) - 1
    for number, (name, (low, high, unit)) in enumerate(LIMITS.items()):
        if result["broken_limits"] >> number & 1:
            signal = workspace.signals["limited"][0, number, : present + LAST_STEP + 1, 0]
            worst = int(np.argmax(np.maximum(low - signal, signal - high)))
            what = f"The {name} reaches {signal[worst]:.2f} {unit}, outside {low} to {high}."
            yield finding("history_comfort", what, worst - present)


def comfort_findings(previous: Rollout | None, rollout: Rollout) -> Iterator[Finding]:
    differences = rms_differences(previous, rollout) if previous else None
    for name, rms in (differences or {}).items():
        if rms > (limit := RMS_LIMITS[name]):
            what = f"The {name} differs from the previous frame's plan by {rms:.2f} RMS, over {limit}."
            yield Finding(EXTENDED_COMFORT, 0.0, False, what)
