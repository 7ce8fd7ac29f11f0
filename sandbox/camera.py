"""The front camera: a level pinhole without distortion, and the pictures that it takes of a drive."""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw

from ..drives.scene import Floats, into_frame, out_of_frame
from .driver import AMBER, GREEN, RED, TIMES
from .models import PAINTS, actor_model, signal_model
from .scenery import LANDSCAPES, scenery
from .shapes import Shapes, joined, moved
from .sky import NIGHT_LIGHT, SKIES, backdrop, headlights, rainfall
from .traffic import Traffic

CAMERA = "CAM_F0"
IMAGE_SIZE = (384, 216)
_FOCAL_PX = 300.0
_CENTRE = np.array(IMAGE_SIZE) / 2
INTRINSICS = np.array([[_FOCAL_PX, 0, _CENTRE[0]], [0, _FOCAL_PX, _CENTRE[1]], [0, 0, 1]])
CAMERA_POSITION = np.array([1.7, 0.0, 1.6])
CAMERA_ROTATION = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])
"""From the camera's axes (right, down, forward) to the ego's."""

_NEAREST, _FARTHEST = 0.8, 130.0
_RAIN_PATTERNS = 7


class Camera:
    def __init__(self, traffic: Traffic) -> None:
        self.traffic, self.night, self.rain = traffic, traffic.drive.night, traffic.drive.rain
        self._scenery = scenery(traffic.road, self.night, self.rain)
        self._anchors = self._scenery["anchor"].copy()
        props = list(self._props())
        self._models = [model for model, _ in props]
        self._poses = np.array([poses for _, poses in props]).reshape(len(props), len(TIMES), 3)
        self._backdrop = backdrop(LANDSCAPES[traffic.road.city.landscape], self.night, self.rain, IMAGE_SIZE)

    def _props(self) -> Iterator[tuple[Shapes, Floats]]:
        """Whatever moves or changes, with its poses at `TIMES`."""
        road = self.traffic.road
        random = self.traffic.drive.own_random()
        for actor in self.traffic.actors:
            paint = PAINTS[random.integers(len(PAINTS))]
            yield actor_model(actor.kind, paint, self.night, self.rain), actor.poses
        for link in (link for link in road.links if link.kind == "junction"):
            halt = self.traffic.halts.get(link)
            states = halt.lights() if halt else np.full(len(TIMES), GREEN)
            # Beyond the stop line, where a waiting car still sees it.
            offset = road.city.side * road.kerb / 2
            pose = out_of_frame(road.spine[link.first], np.array([2 * road.kerb + 11, offset, 0]))
            for state in (RED, AMBER, GREEN):
                yield signal_model(state, 1.3 * offset), np.where((states == state)[:, None], pose, np.nan)

    def picture(self, step: int) -> Image.Image:
        """What the camera sees at `TIMES[step]`."""
        ego = self.traffic.ego[step]
        parts = [self._scenery.take(_in_view(ego, self._anchors))]
        if seen := _in_view(ego, self._poses[:, step, :2]):
            models = [self._models[number] for number in seen]
            poses = np.repeat(self._poses[seen, step], [len(model) for model in models], axis=0)
            parts.append(moved(joined(models), poses))
        image = self._backdrop.copy()
        self._paint(image, joined(parts), ego)
        if self.night:
            image.paste((255, 240, 190), mask=headlights(IMAGE_SIZE))
        if self.rain:
            image.paste((205, 215, 228), mask=rainfall(step % _RAIN_PATTERNS, IMAGE_SIZE))
        return image

    def _paint(self, image: Image.Image, shapes: Shapes, ego: Floats) -> None:
        """The painter's algorithm: the ground in the order given, then the rest from far to near."""
        flat = into_frame(ego, shapes["corners"][..., :2]) - CAMERA_POSITION[:2]
        depth = np.maximum(flat[..., 0], _NEAREST)
        x = _CENTRE[0] - _FOCAL_PX * flat[..., 1] / depth
        y = _CENTRE[1] - _FOCAL_PX * (shapes["corners"][..., 2] - CAMERA_POSITION[2]) / depth
        radius = _FOCAL_PX * shapes["radius"] / depth[:, 0]
        area = ((x[:, 3] - x[:, 1]) * (y[:, 2] - y[:, 0]) - (x[:, 2] - x[:, 0]) * (y[:, 3] - y[:, 1])) / 2
        shows = (area > np.where(shapes["on_ground"], 0.15, 1.0)) | (radius > 0.4)
        shows &= (depth.max(axis=1) > _NEAREST) & (y.max(axis=1) + radius > 0)
        shows &= (x.max(axis=1) + radius > 0) & (x.min(axis=1) - radius < IMAGE_SIZE[0])

        distance = np.hypot(*(shapes["anchor"] - ego[:2]).T)
        order = np.flatnonzero(shows)
        order = order[np.argsort(np.where(shapes["on_ground"], -np.inf, -distance)[order], kind="stable")]
        shapes = shapes.take(order)
        colours = self._lit(shapes, flat[order].mean(axis=1)).astype(int)
        inks = colours @ (1, 1 << 8, 1 << 16)
        outlines = np.stack([x[order], y[order]], axis=-1).reshape(-1, 8)
        draw = ImageDraw.Draw(image)
        for outline, size, ink in zip(outlines.tolist(), radius[order].tolist(), inks.tolist(), strict=True):
            if size:
                draw.circle(outline[:2], size, ink)
            else:
                draw.polygon(outline, ink)

    def _lit(self, shapes: Shapes, places: Floats) -> Floats:
        """Colours under the sky and the headlights, fading with distance. `places` are in the ego's axes."""
        distance = np.hypot(*places.T)[:, None]
        light = 0.8 if self.rain else 1.0
        if self.night:
            beam = np.exp(-((places[:, 1:] / (3 + 0.15 * distance)) ** 2) - distance / 40)
            # The road's quads are too large to be lit one by one, so only its paint reflects the beam.
            beam[shapes["on_ground"] & (shapes["colour"][:, 0] < 220)] = 0
            light = NIGHT_LIGHT + beam * np.array([0.8, 0.75, 0.55])
        glows = shapes["glows"][:, None]
        haze = (1 - np.exp(-distance / (110 if self.rain else 500))) * np.where(glows, 0.3, 1)
        colours = shapes["colour"] * np.where(glows, 1, light)
        return colours + haze * (np.array(SKIES[self.night, self.rain][1]) - colours)


def _in_view(ego: Floats, points: Floats) -> list[int]:
    ahead, aside = into_frame(ego, points).T
    return np.flatnonzero((ahead > -8) & (ahead < _FARTHEST) & (abs(aside) < 0.7 * ahead + 18)).tolist()
