"""The front camera, a level pinhole without distortion: renders the scene, the sky, rain and headlights."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from ..drives.scene import Floats, into_frame, out_of_frame
from .driver import AMBER, GREEN, RED, TIMES
from .models import PAINTS, Colour, Shapes, actor_model, combine, place_shapes, signal_model
from .scenery import LANDSCAPES, Landscape, scenery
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

SKIES: dict[tuple[bool, bool], tuple[Colour, Colour]] = {
    (False, False): ((70, 135, 220), (195, 220, 242)),
    (False, True): ((85, 92, 102), (160, 166, 174)),
    (True, False): ((3, 5, 22), (18, 26, 64)),
    (True, True): ((6, 8, 14), (26, 30, 42)),
}
"""Overhead and at the horizon, by (night, rain)."""
NIGHT_LIGHT = np.array([0.24, 0.27, 0.38])


class Camera:
    def __init__(self, traffic: Traffic) -> None:
        self.traffic, self.night, self.rain = traffic, traffic.drive.night, traffic.drive.rain
        self._scenery = scenery(traffic.road, self.night, self.rain)
        self._anchors = self._scenery["anchor"].copy()
        props = list(self._moving_models())
        self._models = [model for model, _ in props]
        self._poses = np.array([poses for _, poses in props]).reshape(len(props), len(TIMES), 3)
        self._backdrop = backdrop(LANDSCAPES[traffic.road.city.landscape], self.night, self.rain)

    def _moving_models(self) -> Iterator[tuple[Shapes, Floats]]:
        """Whatever moves or changes, with its poses at `TIMES`."""
        road = self.traffic.road
        random = self.traffic.drive.own_random()
        for actor in self.traffic.actors:
            paint = PAINTS[random.integers(len(PAINTS))]
            yield actor_model(actor.kind, paint, self.night, self.rain), actor.poses
        for link in road.junctions:
            stop = self.traffic.stops.get(link)
            states = stop.lights() if stop else np.full(len(TIMES), GREEN)
            # Beyond the stop line, where a waiting car still sees it.
            offset = road.city.side * road.kerb / 2
            pose = out_of_frame(road.ref_line[link.first], np.array([2 * road.kerb + 11, offset, 0]))
            for state in (RED, AMBER, GREEN):
                yield signal_model(state, 1.3 * offset), np.where((states == state)[:, None], pose, np.nan)

    def render(self, step: int) -> Image.Image:
        """What the camera sees at `TIMES[step]`."""
        ego = self.traffic.ego[step]
        parts = [self._scenery.take(_in_view(ego, self._anchors))]
        if seen := _in_view(ego, self._poses[:, step, :2]):
            models = [self._models[number] for number in seen]
            poses = np.repeat(self._poses[seen, step], [len(model) for model in models], axis=0)
            parts.append(place_shapes(combine(models), poses))
        image = self._backdrop.copy()
        self._rasterise(image, combine(parts), ego)
        if self.night:
            image.paste((255, 240, 190), mask=headlights())
        if self.rain:
            image.paste((205, 215, 228), mask=rainfall(step % _RAIN_PATTERNS))
        return image

    def _rasterise(self, image: Image.Image, shapes: Shapes, ego: Floats) -> None:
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
        colours = self._shade(shapes, flat[order].mean(axis=1)).astype(int)
        inks = colours @ (1, 1 << 8, 1 << 16)
        outlines = np.stack([x[order], y[order]], axis=-1).reshape(-1, 8)
        draw = ImageDraw.Draw(image)
        for outline, size, ink in zip(outlines.tolist(), radius[order].tolist(), inks.tolist(), strict=True):
            if size:
                draw.circle(outline[:2], size, ink)
            else:
                draw.polygon(outline, ink)

    def _shade(self, shapes: Shapes, places: Floats) -> Floats:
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


@cache
def backdrop(landscape: Landscape, night: bool, rain: bool) -> Image.Image:
    """Sky down to the middle row, then hills and bare ground."""
    width, height = IMAGE_SIZE
    horizon, random = height // 2, np.random.default_rng(0)
    overhead, haze = np.array(SKIES[night, rain])
    light = NIGHT_LIGHT if night else 0.7 if rain else 1.0
    ground = np.array(landscape.ground) * light
    rows = np.vstack([np.linspace(overhead, haze, horizon), np.linspace((ground + haze) / 2, ground, 8)])
    rows = np.vstack([rows, np.tile(ground, (height - len(rows), 1))])
    image = Image.fromarray(np.repeat(rows[:, None], width, axis=1).astype(np.uint8))
    draw = ImageDraw.Draw(image)
    if night and not rain:
        for x, y in random.random((70, 2)) * (width, 0.85 * horizon):
            draw.circle((x, y), random.choice([0.4, 1.0]), "white")
        for radius, glow in ((0.13, (22, 30, 62)), (0.105, (52, 62, 96)), (0.085, (250, 248, 225))):
            draw.circle((0.56 * width, 0.14 * height), radius * height, glow)
        for x, y, radius in ((0.548, 0.11, 0.02), (0.578, 0.15, 0.014), (0.552, 0.18, 0.012)):
            draw.circle((x * width, y * height), radius * height, (205, 205, 195))
    elif not night:
        if not rain:
            draw.circle((0.45 * width, 0.1 * height), 0.06 * height, (255, 225, 70))
        for x, y in random.random((14 if rain else 3, 2)) * (width, 0.5 * horizon):
            for dx, dy in random.normal(0, (0.04 * width, 0.012 * height), (7, 2)):
                puff = (x + dx - 0.05 * width, y + dy, x + dx + 0.05 * width, y + dy + 0.06 * height)
                draw.ellipse(puff, (70, 75, 84) if rain else (245, 248, 252))
    across = np.linspace(0, width, 17)
    ridge = zip(across, horizon - random.uniform(0.01, 0.08, len(across)) * height, strict=True)
    hills = (np.array(landscape.hills) * light + haze * (2 if rain else 0.5)) / (3 if rain else 1.5)
    draw.polygon([*ridge, (width, horizon), (0, horizon)], tuple(hills.astype(int)))
    return image


@cache
def headlights() -> Image.Image:
    """A mask of the two pools of light that the ego throws on the road."""
    across, down = np.meshgrid(*(np.linspace(-1, 1, pixels) for pixels in IMAGE_SIZE))
    pools = [np.exp(-(((across - way * 0.3 * down) / (0.03 + 0.3 * abs(down))) ** 2)) for way in (-1, 1)]
    return Image.fromarray((70 * np.maximum(*pools) * np.clip(5 * down - 0.3, 0, 1)).astype(np.uint8))


@cache
def rainfall(variant: int) -> Image.Image:
    """A mask of falling streaks, and of drops on the windscreen."""
    random = np.random.default_rng(variant)
    mask = Image.new("L", (2 * IMAGE_SIZE[0], 2 * IMAGE_SIZE[1]))
    draw = ImageDraw.Draw(mask)
    for x, y in random.random((330, 2)) * mask.size:
        length = random.uniform(0.04, 0.09) * mask.height
        draw.line((x, y, x - 0.2 * length, y + length), int(random.integers(90, 190)), 2)
    for x, y in random.random((45, 2)) * mask.size:
        radius = random.uniform(0.006, 0.016) * mask.height
        draw.ellipse((x - radius, y - 1.3 * radius, x + radius, y + 1.3 * radius), 60, 190, 2)
    return mask.filter(ImageFilter.BoxBlur(0.5)).reduce(2)
