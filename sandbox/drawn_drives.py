"""Short videos of flat-shaded roads: in the country, in a city, and at night."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

WIDTH, HEIGHT, HORIZON = 480, 272, 136
_FOCAL_PX, _CAMERA_HEIGHT_M, _SPEED_MPS, _SIGHT_M = 300.0, 1.6, 8.0, 90.0
_FPS = 4

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Look:
    sky: Colour
    brightness: float
    buildings: bool


LOOKS = {
    "country": Look((110, 175, 245), 1.0, buildings=False),
    "city": Look((150, 195, 240), 1.0, buildings=True),
    "night": Look((4, 5, 16), 0.16, buildings=True),
}


def _pixel(right_m: float, up_m: float, ahead_m: float) -> tuple[float, float]:
    scale = _FOCAL_PX / ahead_m
    return WIDTH / 2 + right_m * scale, HORIZON + (_CAMERA_HEIGHT_M - up_m) * scale


def draw_frame(look: Look, travelled_m: float, seed: int) -> Image.Image:
    image = Image.new("RGB", (WIDTH, HEIGHT), look.sky)
    draw = ImageDraw.Draw(image)

    def lit(*colour: float) -> Colour:
        red, green, blue = (int(channel * look.brightness) for channel in colour)
        return red, green, blue

    def strip(left: float, right: float, near: float, far: float, colour: Colour) -> None:
        corners = [(left, near), (right, near), (right, far), (left, far)]
        draw.polygon([_pixel(x, 0, ahead) for x, ahead in corners], colour)

    def box(x: float, width: float, bottom: float, top: float, ahead: float) -> list[tuple[float, float]]:
        return [_pixel(x - width / 2, top, ahead), _pixel(x + width / 2, bottom, ahead)]

    draw.rectangle((0, HORIZON, WIDTH, HEIGHT), lit(150, 150, 145) if look.buildings else lit(80, 150, 60))
    strip(-4, 4, 1, 900, lit(70, 70, 75))
    for post in range(int((travelled_m + _SIGHT_M) / 8), int((travelled_m + 2) / 8), -1):
        ahead = post * 8 - travelled_m
        random = np.random.default_rng([seed, post])
        strip(-0.08, 0.08, ahead, ahead + 3, (235, 235, 235))
        for side in (-1, 1):
            height = random.uniform(7, 16)
            if look.buildings:
                draw.rectangle(box(side * 11, 9, 0, height, ahead), lit(*random.uniform(110, 200, 3)))
                glass = (255, 220, 110) if look.brightness < 0.5 else (60, 80, 110)
                for floor in range(2, int(height) - 1, 3):
                    for column in (8, 11, 14):
                        draw.rectangle(box(side * column, 1.2, floor, floor + 1.4, ahead), glass)
            else:
                x = side * random.uniform(7, 12)
                draw.rectangle(box(x, 0.5, 0, 3, ahead), lit(100, 65, 35))
                draw.ellipse(box(x, 4.5, 2, height / 2 + 2, ahead), lit(30, random.uniform(90, 140), 40))
    return image


def write_video(path: Path, frames: Iterable[Image.Image], fps: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", rate=fps)
        for index, frame in enumerate(frames):
            if index == 0:
                stream.width, stream.height = frame.size
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())


def write_drive(path: Path, look: str, seconds: float, seed: int) -> None:
    distances = np.arange(round(seconds * _FPS)) * _SPEED_MPS / _FPS
    write_video(path, (draw_frame(LOOKS[look], distance, seed) for distance in distances), _FPS)
