"""A decoded frame as a screen would show it: upright, with square pixels, in SDR RGB."""

from collections.abc import Callable

import av
import numpy as np
from av.sidedata.sidedata import Type
from av.video.reformatter import ColorRange, VideoReformatter
from numpy.typing import NDArray

from ...drives.footage.videos import BT2020, HLG, PQ, parse_display_matrix
from .sampling import Pixels

ScaledSize = Callable[[float, float], tuple[int, int]]
"""From a picture's width and height to those that it is scaled to."""
Colours = NDArray[np.float32]
"""(height, width, 3)"""

# Matrices and primaries go by their numbers in ITU-T H.273.
_UNSPECIFIED, _YCGCO, _ICTCP = 2, 8, 14
_MATRICES_OF_SWSCALE = (0, 1, 2, 4, 5, 6, 7, 9)
# BT.2020 with constant luminance, and the two that follow from the primaries, are close to plain BT.2020.
_NEAR_BT2020 = (10, 12, 13)
_LMS_TO_ICTCP = np.array([[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]]) / 4096
_BT2020_TO_LMS = np.array([[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]) / 4096
_BT709_TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
_OTHER_MATRICES = {
    _YCGCO: np.array([[1, -1, 1], [1, 1, 0], [1, -1, -1]]),
    _ICTCP: np.linalg.inv(_LMS_TO_ICTCP),
}
_BT2020_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
# ITU-R BT.2408: diffuse white in HDR, and the peak of HLG's reference display.
_WHITE_NITS, _HLG_PEAK_NITS = 203, 1000
_SDR_GAMMA = 2.4
_KNEE = 0.75


class FrameConverter:
    """Converts the frames of one stream, all to the size of the first."""

    def __init__(self, stream: av.VideoStream, scaled_size: ScaledSize) -> None:
        self._scaled_size, self._pixel_shape = scaled_size, float(stream.sample_aspect_ratio or 1)
        self._reformatter = VideoReformatter()
        self._size: tuple[int, int] | None = None

    def __call__(self, frame: av.VideoFrame) -> Pixels:
        self._size = self._size or self._scaled_size(frame.width * self._pixel_shape, frame.height)
        return _turn_upright(self._to_rgb(frame), frame)

    def _to_rgb(self, frame: av.VideoFrame) -> Pixels:
        matrix, transfer = frame.colorspace, frame.color_trc
        if matrix not in _MATRICES_OF_SWSCALE:
            frame.colorspace = BT2020 if matrix in _NEAR_BT2020 else _UNSPECIFIED
        is_wide = frame.color_primaries == BT2020
        if matrix in _OTHER_MATRICES:
            planes = self._scale(frame, "yuv444p16le").astype(np.float32) / 256
            is_full = frame.color_range == ColorRange.JPEG
            black, span = ([0, 128, 128], 255) if is_full else ([16, 128, 128], [219, 224, 224])
            signal = _transform((planes - black) / span, _OTHER_MATRICES[matrix])
        elif is_wide or transfer in (PQ, HLG):
            signal = self._scale(frame, "rgb48le") / np.float32(65535)
        else:
            return self._scale(frame, "rgb24")

        light = _to_light(signal.clip(0, 1), transfer)
        if matrix == _ICTCP:
            light = _transform(light, np.linalg.inv(_BT2020_TO_LMS))
        if is_wide or (transfer in (PQ, HLG) and frame.color_primaries == _UNSPECIFIED):
            light = _transform(light, np.linalg.inv(_BT709_TO_BT2020))
        if transfer in (PQ, HLG):
            light = _tone_map(light)
        return (255 * light.clip(0, 1) ** (1 / _SDR_GAMMA)).round().astype(np.uint8)

    def _scale(self, frame: av.VideoFrame, pixel_format: str) -> NDArray:
        assert self._size
        scaled = self._reformatter.reformat(frame, *self._size, pixel_format, interpolation="AREA", threads=1)
        return scaled.to_ndarray(channel_last=True)


def _transform(colours: NDArray, matrix: NDArray) -> Colours:
    return (colours @ matrix.T.astype(np.float32)).astype(np.float32, copy=False)


def _to_light(signal: Colours, transfer: int) -> NDArray:
    """The EOTFs of ITU-R BT.2100 and BT.1886, with diffuse white at 1."""
    if transfer == PQ:
        root = signal ** (32 / 2523)
        ratio = np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)
        return ratio ** (8192 / 1305) * (10_000 / _WHITE_NITS)
    if transfer == HLG:
        scene = np.where(
            signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.559911) / 0.178833) + 0.284669) / 12
        )
        return scene * (scene @ _BT2020_LUMINANCE)[..., None] ** 0.2 * (_HLG_PEAK_NITS / _WHITE_NITS)
    return signal**_SDR_GAMMA


def _tone_map(light: NDArray) -> NDArray:
    """Reinhard's curve above a knee. It scales a pixel's channels alike, so a bright red light stays red."""
    peak = np.maximum(light.max(axis=2, keepdims=True), _KNEE)
    excess = (peak - _KNEE) / (1 - _KNEE)
    return light * ((_KNEE + (1 - _KNEE) * excess / (1 + excess)) / peak)


def _turn_upright(pixels: Pixels, frame: av.VideoFrame) -> Pixels:
    """Apply the display matrix to the nearest quarter turn, with its mirroring."""
    (a, b), (c, d) = parse_display_matrix(frame.side_data.get(Type.DISPLAYMATRIX)).tolist()
    if abs(b) + abs(c) > abs(a) + abs(d):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
