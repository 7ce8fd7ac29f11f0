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
from av.error import FFmpegError, InvalidDataError
from av.format import Flags
from av.stream import Disposition
from numpy.typing import NDArray

from ...common.files import file_stamp
from .errors import JOINED, FootageError

PQ, HLG = 16, 18
"""The transfer functions of HDR video, as ITU-T H.273 numbers them."""
BT2020 = 9
"""The number there of both the wide primaries and their matrix."""

# What the ffmpeg command takes for a discontinuity, and not for a pause.
_LONGEST_JUMP_FORWARD_S, _LONGEST_JUMP_BACK_S = 10.0, 0.1
# Where timestamps should only rise, reordered frames can still turn a guessed one back by this much.
_LONGEST_REORDERING_S, LONGEST_REORDERING_FRAMES = 2.0, 20
# These demuxers read on into whatever follows a recording: another one, or stale data on a reused card.
_READ_PAST_THE_END = ("flv", "matroska,webm")
# Made for live streams, so the length that they state may count from the stream's start.
_STREAMING_FORMATS = ("flv", "asf")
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


class _Place(NamedTuple):
    seconds: float
    position: int
    """In bytes."""


@dataclass
class _Index:
    """What one pass over a file finds."""

    keyframes: list[_Place] = field(default_factory=list)
    seconds: float | None = None
    jumps: list[_Place] = field(default_factory=list)
    """Where the clock was discontinuous."""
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
        self._jumps: list[_Place] = []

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
            self._check_codec(index.jumps)
            found = index.seconds or 0
            return stated if stated and not (self.fps or index.jumps) and abs(stated - found) < 1 else found
        is_live = self.container.format.name in _STREAMING_FORMATS or not self.container.duration
        is_reordered = self.stream.codec_context.has_b_frames and not self._has_only_dts
        if stated and not (is_live or is_reordered):
            return stated
        # Matroska states only the whole file's length, and a live recording not even that.
        last = self.read_packets(0 if is_live else stated or (self.container.duration or 0) / av.time_base)
        found = max((each.pts_s + each.duration_s for each in last if not each.packet.is_discard), default=0)
        if is_live and self._jumps:
            raise FootageError(f"its clock starts again at {found:.0f} s, so {JOINED}")
        # A stated length counts decoding times, which B-frames at a variable rate can leave far behind.
        return stated if stated and not is_live and found < stated + 1 else found

    def read_recorded_seconds(self) -> float:
        """The length in the header of an AVI or Matroska file, which `measure` lacks if it is cut short."""
        if self.container.format.name == "avi":
            return self.stream.frames * self._tick
        end = re.fullmatch(r"(\d+):(\d+):(\d+)(?:\.\d*)?", self.stream.metadata.get("DURATION", ""))
        return 3600 * int(end[1]) + 60 * int(end[2]) + int(end[3]) - self._origin * self._tick if end else 0

    def _check_codec(self, jumps: list[_Place]) -> None:
        """One decoder reads the whole file, and FFmpeg names only the codec that it starts with."""
        codec = self.stream.codec_context.name
        for jump in jumps:
            others = self._probe_codecs(jump.position)
            if others and codec not in others:
                change = f"from {codec} to {min(others)} at {jump.seconds:.0f} s"
                raise FootageError(f"its codec changes {change}, so {JOINED}")

    def _probe_codecs(self, position: int) -> set[str]:
        """Those of the video streams that have pictures from that byte on."""
        options = {"skip_initial_bytes": str(position)}
        try:
            with av.open(
                str(self.path), format=self.container.format.name, container_options=options
            ) as rest:
                codecs = [stream.codec_context for stream in rest.streams.video]
                return {codec.name for codec in codecs if codec and codec.width}
        except FFmpegError:
            return set()

    def list_corrections(self) -> list[str]:
        """What it takes to show this video rightly, beyond decoding its first stream."""
        codec = self.stream.codec_context
        needs = {
            f"stream {self.stream.index}": self.stream.index != self.container.streams.video[0].index,
            "retimed": self._needs_index and bool(self._read_index().jumps),
            "mirrored": np.linalg.det(parse_display_matrix(codec.coded_side_data.get("display_matrix"))) <= 0,
            "tone-mapped": codec.color_trc in (PQ, HLG),
            "gamut-mapped": codec.color_primaries == BT2020 and codec.color_trc not in (PQ, HLG),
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
                            keyframes.append(_Place(each.pts_s, each.packet.pos))
                index.keyframes, index.jumps, index.seconds = keyframes, whole._jumps, seconds
        return index

    def _time_packets(self, start: _Place | None = None) -> Iterator[TimedPacket]:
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
            elif self._is_jump((dts - expected) * tick, duration * tick):
                self._jumps.append(_Place(shown_until * tick, packet.pos or 0))
                if not self._needs_index:
                    return
                origin = pts - shown_until
            expected, shown_until = dts + duration, max(shown_until, pts + duration - origin)
            times = (pts - origin) * tick, (dts - origin) * tick, duration * tick
            yield TimedPacket(packet, *times, packet.is_corrupt)

    def _is_jump(self, step_s: float, frame_s: float) -> bool:
        if self._needs_index:
            return not -_LONGEST_JUMP_BACK_S - frame_s <= step_s <= _LONGEST_JUMP_FORWARD_S
        reordering_s = max(_LONGEST_REORDERING_S, LONGEST_REORDERING_FRAMES * frame_s)
        return self.container.format.name in _READ_PAST_THE_END and step_s < -reordering_s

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
