"""A video file's best stream, as packets on one clock that starts at 0 and never jumps."""

import re
import threading
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, dropwhile, islice, tee, zip_longest
from pathlib import Path
from typing import NamedTuple, Self

import av
import numpy as np
from av.container import InputContainer
from av.error import InvalidDataError
from av.format import Flags
from av.stream import Disposition
from numpy.typing import NDArray

from ...common.files import file_stamp
from .errors import FootageError

PQ, HLG = 16, 18
"""The transfer functions of HDR video, as ITU-T H.273 numbers them."""

# What the ffmpeg command takes for a discontinuity, and not for a pause.
_LONGEST_JUMP_FORWARD_S, _LONGEST_JUMP_BACK_S = 10.0, 0.1
_FFMPEG_FPS, _COMMA_FPS = 25.0, 20.0
_COMMA_NAME = re.compile(r"(?<![a-z])[fed]camera\.hevc$")
_SMALLEST_RESYNC_BYTES = 188


@dataclass
class TimedPacket:
    """A packet with its presentation time, decoding time and duration, in seconds of the recording."""

    packet: av.Packet
    pts_s: float
    dts_s: float
    duration_s: float
    is_damaged: bool


class _Keyframe(NamedTuple):
    seconds: float
    position: int
    """In bytes."""


@dataclass
class _Index:
    """What one pass over a file finds."""

    keyframes: list[_Keyframe] = field(default_factory=list)
    seconds: float | None = None
    has_jumps: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)


@lru_cache(maxsize=256)
def _shared_index(*_file: object) -> _Index:
    return _Index()


class Video:
    """An open video. `fps` times a raw stream, such as a .hevc file, which has no timestamps."""

    def __init__(self, path: Path, fps: float | None = None) -> None:
        self.path, self.container = path, _open_container(path)
        try:
            self.stream = self._find_best_stream()
        except FootageError:
            self.container.close()
            raise
        flags = Flags(self.container.format.flags)
        is_raw = Flags.no_timestamps in flags
        stated_fps = self.stream.codec_context.framerate or (_COMMA_NAME.search(path.name) and _COMMA_FPS)
        self.fps = fps or float(stated_fps or _FFMPEG_FPS) if is_raw else None
        self.is_fps_assumed = is_raw and not fps and not stated_fps
        # These store when a frame is decoded, and not when it is shown.
        self._has_only_dts = is_raw or self.container.format.name == "avi"
        self.lacks_pts = self._has_only_dts and bool(self.stream.codec_context.has_b_frames)
        # MPEG-TS and MPEG-PS have no index, and their clock may start again anywhere.
        self._needs_index = is_raw or Flags.ts_discont in flags
        self._tick, self._origin = float(self.stream.time_base or 1), self.stream.start_time or 0
        self._has_jumped = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.container.close()

    def _find_best_stream(self) -> av.VideoStream:
        """FFmpeg's choice, but never cover art, and the first of equal tracks: a dashcam's front camera."""
        streams = self.container.streams
        films = [
            s for s in streams.video if s.codec_context and Disposition.attached_pic not in s.disposition
        ]
        if not films:
            raise FootageError("it has no video stream in a codec that FFmpeg knows")
        best = next((s for s in films if s.index == getattr(streams.best("video"), "index", None)), films[0])

        def describe(stream: av.VideoStream) -> object:
            return (
                stream.disposition,
                stream.codec_context.name,
                stream.codec_context.width,
                stream.frames == 1,
            )

        return next(stream for stream in films if describe(stream) == describe(best))

    def measure(self) -> float:
        """The seconds of the picture, which a sound track may outlast."""
        stated = (self.stream.duration or 0) * self._tick
        if self._needs_index:
            index = self._read_index()
            found = index.seconds or 0
            return (
                stated if stated and not (self.fps or index.has_jumps) and abs(stated - found) < 1 else found
            )
        if stated:
            return stated
        # Matroska states only the whole file's length, and a live recording not even that.
        last = self.read_packets((self.container.duration or 0) / av.time_base)
        return max((each.pts_s + each.duration_s for each in last), default=0)

    def list_corrections(self) -> list[str]:
        """What it takes to show this video rightly, beyond decoding its first stream."""
        codec = self.stream.codec_context
        needs = {
            f"stream {self.stream.index}": self.stream.index != self.container.streams.video[0].index,
            "retimed": self._needs_index and self._read_index().has_jumps,
            "mirrored": np.linalg.det(parse_display_matrix(codec.coded_side_data.get("display_matrix"))) <= 0,
            "tone-mapped": codec.color_trc in (PQ, HLG),
        }
        return [name for name, is_needed in needs.items() if is_needed]

    def read_packets(self, seconds: float) -> Iterator[TimedPacket]:
        """The packets in decoding order, from a keyframe at or before `seconds`. Call it once."""
        if self._needs_index:
            keyframes = self._read_index().keyframes if seconds > 0 else []
            at = bisect_right(keyframes, seconds, key=lambda keyframe: keyframe.seconds) - 1
            if at < 1:
                return _forgive_joins(dropwhile(_is_not_keyframe, self._time_packets()))
            # The byte may lie within a frame, so the parser gets a group of pictures to find its step.
            self.container.seek(keyframes[at - 1].position, unsupported_byte_offset=True)
            return _forgive_joins(self._time_packets(keyframes[at]))
        margin = 0.0
        while True:
            # Seeking goes by decoding time in some formats, and may land after the time asked for.
            if seconds > 0:
                self.container.seek(self._origin + int((seconds - margin) / self._tick), stream=self.stream)
            packets = dropwhile(_is_not_keyframe, self._time_packets())
            first = next(packets, None)
            if (first and first.pts_s <= seconds) or margin >= seconds:
                return chain([first], packets) if first else iter(())
            margin = 2 * margin + 2

    def _read_index(self) -> _Index:
        index = _shared_index(self.path, file_stamp(self.path.stat()), self.fps)
        with index.lock:
            if index.seconds is None:
                keyframes, seconds = [], 0.0
                with Video(self.path, self.fps) as whole:
                    for each in whole._time_packets():
                        seconds = max(seconds, each.pts_s + each.duration_s)
                        if each.packet.is_keyframe and each.packet.pos is not None:
                            keyframes.append(_Keyframe(each.pts_s, each.packet.pos))
                index.keyframes, index.has_jumps, index.seconds = keyframes, whole._has_jumped, seconds
        return index

    def _time_packets(self, start: _Keyframe | None = None) -> Iterator[TimedPacket]:
        """From where the file stands, or from a keyframe that lies ahead."""
        packets, start_s = self._demux(), start.seconds if start else 0
        if start:
            packets = dropwhile(lambda p: not p.is_keyframe or (p.pos or 0) < start.position, packets)
        if self.fps:
            for number, packet in enumerate(packets, round(start_s * self.fps)):
                yield TimedPacket(packet, number / self.fps, number / self.fps, 1 / self.fps, False)
            return
        tick, origin, expected = self._tick, self._origin, None
        shown_until = round(start_s / tick)
        for packet in packets:
            dts = next(time for time in (packet.dts, expected, packet.pts, origin) if time is not None)
            # FFmpeg's guess at a presentation time that was never stored is a frame late.
            pts = dts if packet.pts is None or self._has_only_dts else packet.pts
            duration = packet.duration or 0
            if expected is None:
                origin = pts - shown_until if start else origin
            elif self._needs_index and not (
                -_LONGEST_JUMP_BACK_S - duration * tick <= (dts - expected) * tick <= _LONGEST_JUMP_FORWARD_S
            ):
                origin, self._has_jumped = pts - shown_until, True
            expected, shown_until = dts + duration, max(shown_until, pts + duration - origin)
            times = (pts - origin) * tick, (dts - origin) * tick, duration * tick
            yield TimedPacket(packet, *times, packet.is_corrupt)

    def _demux(self) -> Iterator[av.Packet]:
        # The MPEG-TS demuxer asks to be called again after each stretch of padding or garbage.
        for _ in range(self.path.stat().st_size // _SMALLEST_RESYNC_BYTES + 1):
            try:
                yield from (packet for packet in self.container.demux(self.stream) if packet.size)
            except BlockingIOError:
                continue
            return


def _open_container(path: Path) -> InputContainer:
    try:
        container = av.open(str(path))
    except (EOFError, InvalidDataError):
        # Padding at its start hides what an MPEG-TS file is.
        if path.suffix.lower() not in (".ts", ".mts", ".m2ts"):
            raise
    else:
        if container.format.name != "mpegts":
            return container
        container.close()
    # Joined recordings may number their streams differently. Other demuxers would warn of the option.
    return av.open(str(path), format="mpegts", container_options={"merge_pmt_versions": "1"})


def _is_not_keyframe(timed: TimedPacket) -> bool:
    return not timed.packet.is_keyframe


def _forgive_joins(packets: Iterator[TimedPacket]) -> Iterator[TimedPacket]:
    """Where two MPEG-TS files were joined, their packet counters break, and sound frames are flagged.

    No later frame depends on those just before a keyframe, so the decoder is left to judge them.
    """
    now, second, third = tee(packets, 3)
    for timed, *following in zip_longest(now, islice(second, 1, None), islice(third, 2, None)):
        if timed:
            timed.is_damaged &= all(each and _is_not_keyframe(each) for each in following)
            yield timed


def parse_display_matrix(side_data: object) -> NDArray[np.int32]:
    """(2, 2): a stored pixel at (x, y) is shown at (x, y) @ matrix. The identity for None."""
    if side_data is None:
        return np.eye(2, dtype=np.int32)
    return np.frombuffer(bytes(side_data), np.int32, 9).reshape(3, 3)[:2, :2]  # pyright: ignore[reportArgumentType]
