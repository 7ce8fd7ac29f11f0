"""Join runs of H.264 frames, copied or newly encoded, into one MP4 file: a smart cut.

Each run starts with an IDR frame, after which nothing refers to earlier frames. Ours use parameter sets of
another id than the camera's, so the file's header can hold both.
"""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.codec.context import Flags
from av.video.codeccontext import VideoCodecContext

from ...drives.footage.errors import FootageError

_TICK = Fraction(1, 90_000)
_START_CODE = b"\0\0\0\1"
# Types of NAL unit.
_IDR, _SLICES_AND_PARAMETER_SETS = 5, (1, 2, 3, 4, 5, 7, 8)
# Scene cuts would cost time and gain nothing within one drive.
_X264 = {"preset": "veryfast", "crf": "18", "x264-params": "sps-id=31:keyint=60:scenecut=0"}


class CodedFrame(NamedTuple):
    seconds: float
    data: bytes
    """NAL units with start codes (Annex B)."""
    is_keyframe: bool


class Run(NamedTuple):
    """Frames that decode without any others, in decoding order."""

    parameter_sets: bytes
    frames: list[CodedFrame]
    size: tuple[int, int]


def _split_sized(data: bytes, size_bytes: int, at: int = 0) -> Iterator[bytes]:
    while at < len(data):
        start = at + size_bytes
        at = start + int.from_bytes(data[at:start])
        if not start < at <= len(data):
            raise FootageError("has a damaged frame")
        yield data[start:at]


class Bitstream:
    """A stream's NAL units, which follow their size in MP4 and Matroska, and a start code elsewhere."""

    def __init__(self, extradata: bytes) -> None:
        self._size_bytes = extradata[4] % 4 + 1 if extradata[:1] == b"\1" else 0
        self.parameter_sets = _read_avcc(extradata) if self._size_bytes else extradata

    def to_annex_b(self, packet: av.Packet) -> bytes:
        """Only what decoding needs. Some dashcams log their position in SEI messages or private units."""
        units = (unit for unit in self._split(packet) if unit[0] % 32 in _SLICES_AND_PARAMETER_SETS)
        return _START_CODE.join([b"", *units])

    def is_idr(self, packet: av.Packet) -> bool:
        """A keyframe need not be: that of an open GOP lets later frames refer to earlier ones."""
        return packet.is_keyframe and any(unit[0] % 32 == _IDR for unit in self._split(packet))

    def _split(self, packet: av.Packet) -> Iterator[bytes]:
        if self._size_bytes:
            return _split_sized(bytes(packet), self._size_bytes)
        # A start code has three bytes or four, and no unit ends in a zero.
        return filter(None, (unit.rstrip(b"\0") for unit in bytes(packet).split(_START_CODE[1:])))


def _read_avcc(record: bytes) -> bytes:
    """The parameter sets of an AVCDecoderConfigurationRecord: a count and the SPSs, a count and the PPSs."""
    units, at = [b""], 5
    for modulus in (32, 256):
        count, at = record[at] % modulus, at + 1
        for _ in range(count):
            units.append(next(_split_sized(record, 2, at)))
            at += 2 + len(units[-1])
    return _START_CODE.join(units)


def encode_run(pictures: Iterable[tuple[float, av.VideoFrame]], rate: float) -> Run:
    """Takes (seconds, 8-bit 4:2:0 frame) in time order, about `rate` a second."""
    encoder, packets, times = None, list[av.Packet](), list[float]()
    for seconds, frame in pictures:
        encoder = encoder or _open_encoder(frame, rate)
        # The encoder would otherwise repeat the source's choice of frame types.
        frame.pts, frame.time_base, frame.pict_type = len(times), encoder.time_base, 0
        times.append(seconds)
        packets += encoder.encode(frame)
    if encoder is None:
        raise FootageError("has no frame that can be decoded")
    packets += encoder.encode(None)
    frames = [CodedFrame(times[packet.pts or 0], bytes(packet), packet.is_keyframe) for packet in packets]
    return Run(encoder.extradata or b"", frames, (encoder.width, encoder.height))


def _open_encoder(like: av.VideoFrame, rate: float) -> VideoCodecContext:
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt = like.width, like.height, like.format.name
    encoder.colorspace, encoder.color_range = like.colorspace, like.color_range
    encoder.color_primaries, encoder.color_trc = like.color_primaries, like.color_trc
    encoder.framerate = Fraction(max(rate, 1)).limit_denominator(1001)
    encoder.time_base = 1 / encoder.framerate
    # Clips are written side by side.
    encoder.thread_count, encoder.options = 1, {**_X264}
    encoder.flags |= Flags.global_header
    return encoder


def write_mp4(path: Path, runs: Sequence[Run], start_s: float, end_s: float) -> None:
    """The file's clock starts at `start_s`, where its first frame appears, and it lasts until `end_s`."""
    frames = [frame for run in runs for frame in run.frames]
    pts = np.round((np.array([frame.seconds for frame in frames]) - start_s) / float(_TICK)).astype(int)
    order = np.argsort(pts, kind="stable")
    # When each frame appears, in display order, and then when the last one ends.
    shown = np.r_[0, pts[order][1:], round((end_s - start_s) / _TICK)]
    steps = np.arange(len(shown))
    shown = np.maximum.accumulate(shown - steps) + steps  # Equal times move a tick apart.
    durations = np.empty_like(pts)
    pts[order], durations[order] = shown[:-1], np.diff(shown)
    durations[-1] = shown[-1] - shown[-2]  # The file's length ends with that of the last frame decoded.
    dts = shown[:-1] - (shown[:-1] - pts).max()  # Just early enough for every frame to be decoded in time.
    options = {"movflags": "faststart", "movie_timescale": str(_TICK.denominator)}
    with av.open(str(path), "w", "mp4", options=options) as container:
        stream = container.add_mux_stream("h264", width=runs[0].size[0], height=runs[0].size[1])
        stream.time_base = _TICK
        for number, frame in enumerate(frames):
            # The muxer makes the file's header of the first packet's parameter sets.
            header = b"" if number else b"".join(dict.fromkeys(run.parameter_sets for run in runs))
            packet = av.Packet(header + frame.data)
            packet.stream, packet.time_base, packet.is_keyframe = stream, _TICK, frame.is_keyframe
            packet.pts, packet.dts = int(pts[number]), int(dts[number])
            packet.duration = int(durations[number])
            container.mux_one(packet)
