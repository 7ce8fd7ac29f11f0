"""The backdrop behind a drive's pictures, and the rain and headlight glare in front of them."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from .scenery import Landscape
from .shapes import Colour

SKIES: dict[tuple[bool, bool], tuple[Colour, Colour]] = {
    (False, False): ((70, 135, 220), (195, 220, 242)),
    (False, True): ((85, 92, 102), (160, 166, 174)),
    (True, False): ((3, 5, 22), (18, 26, 64)),
    (True, True): ((6, 8, 14), (26, 30, 42)),
}
"""Overhead and at the horizon, by (night, rain)."""
NIGHT_LIGHT = np.array([0.24, 0.27, 0.38])


@cache
def backdrop(landscape: Landscape, night: bool, rain: bool, size: tuple[int, int]) -> Image.Image:
    """Sky down to the middle row, then hills and bare ground."""
    width, height = size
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
def headlights(size: tuple[int, int]) -> Image.Image:
    """A mask of the two pools of light that the ego throws on the road."""
    across, down = np.meshgrid(np.linspace(-1, 1, size[0]), np.linspace(-1, 1, size[1]))
    pools = [np.exp(-(((across - way * 0.3 * down) / (0.03 + 0.3 * abs(down))) ** 2)) for way in (-1, 1)]
    return Image.fromarray((70 * np.maximum(*pools) * np.clip(5 * down - 0.3, 0, 1)).astype(np.uint8))


@cache
def rainfall(variant: int, size: tuple[int, int]) -> Image.Image:
    """A mask of falling streaks, and of drops on the windscreen."""
    random = np.random.default_rng(variant)
    mask = Image.new("L", (2 * size[0], 2 * size[1]))
    draw = ImageDraw.Draw(mask)
    for x, y in random.random((330, 2)) * mask.size:
        length = random.uniform(0.04, 0.09) * mask.height
        draw.line((x, y, x - 0.2 * length, y + length), int(random.integers(90, 190)), 2)
    for x, y in random.random((45, 2)) * mask.size:
        radius = random.uniform(0.006, 0.016) * mask.height
        draw.ellipse((x - radius, y - 1.3 * radius, x + radius, y + 1.3 * radius), 60, 190, 2)
    return mask.filter(ImageFilter.BoxBlur(0.5)).reduce(2)
