"""Write a clip as an H.264 video, copying as much of its stream as an exact cut allows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
import pandas as pd
from av.error import InvalidDataError
from av.sidedata.sidedata import Type
from av.video.reformatter import ColorRange, VideoReformatter

from ...captioning.video.frames import is_from_video, list_clip_images, read_every_frame
from ...captioning.video.sampling import LONGEST_GAP_S, Clip
from ...drives.footage.errors import FootageError
from ...drives.footage.videos import HLG, PQ, TimedPacket, Video, parse_display_matrix
from .h264 import Bitstream, CodedFrame, Run, encode_run, write_mp4

TimedFrames = Iterator[tuple[float, av.VideoFrame]]
"""With seconds from the clip's start."""

_ROUNDING_S = 1e-6
# Colour spaces go by their numbers in ITU-T H.273. These are BT.709, none stated, and the two of BT.601.
_BT709, _ORDINARY_COLOURS = 1, (1, 2, 5, 6)


class _NotPlainError(Exception):
    """The stream's own frames do not show the clip rightly, as when they are turned, HDR or damaged."""


def write_video(clip: Clip, path: Path) -> None:
    """The frames whose times lie in the clip, each once and at its own time."""
    seconds, runs = clip["end_s"] - clip["start_s"], None
    if is_from_video(clip):
        fps = None if pd.isna(clip.get("fps")) else clip["fps"]
        with Video(Path(clip["source"]), fps) as video:
            cut = _Cut(video, clip["start_s"], clip["end_s"])
            rate = cut.rate
            with suppress(_NotPlainError, InvalidDataError, FootageError):
                runs = cut.make_runs()
    else:
        rate = len(list_clip_images(clip)) / seconds
    runs = runs or [encode_run(_convert_frames(clip), rate)]
    times = sorted(frame.seconds for run in runs for frame in run.frames)
    # A cut within a frame's interval moves to its edge, so that a constant frame rate stays constant.
    interval = min(float(np.median(np.diff(times))), LONGEST_GAP_S) if len(times) > 1 else 0.0
    start_s = times[0] if times[0] < interval - _ROUNDING_S else 0
    end_s = times[-1] + interval
    write_mp4(path, runs, start_s, end_s if abs(end_s - seconds) < interval - _ROUNDING_S else seconds)


def _convert_frames(clip: Clip) -> TimedFrames:
    """As 8-bit 4:2:0, which every player shows, and which needs even sides."""
    reformatter = VideoReformatter()
    for seconds, pixels in read_every_frame(clip):
        if (odd := np.array(pixels.shape[:2]) % 2).any():
            pixels = np.pad(pixels, [(0, odd[0]), (0, odd[1]), (0, 0)], "edge")
        frame = reformatter.reformat(
            av.VideoFrame.from_ndarray(pixels),
            format="yuv420p",
            dst_colorspace="ITU709",
            dst_color_range=ColorRange.MPEG,
            threads=1,
        )
        frame.colorspace = frame.color_primaries = frame.color_trc = _BT709
        yield seconds, frame


class _Cut:
    """A clip's packets, numbered in decoding order from the keyframe that its first frame needs."""

    def __init__(self, video: Video, start_s: float, end_s: float) -> None:
        self._video, self._decoder = video, video.stream.codec_context
        self._decoder.thread_count = 1  # Clips are written side by side.
        self._packets: list[TimedPacket] = []
        reached_s = 0.0
        for timed in video.read_packets(start_s):
            reached_s = max(reached_s, timed.pts_s + timed.duration_s)
            if timed.dts_s >= end_s:
                break
            self._packets.append(timed)
        self._is_whole = reached_s + LONGEST_GAP_S >= end_s and not any(p.is_damaged for p in self._packets)
        self._times = np.array([timed.pts_s for timed in self._packets]) - start_s
        self._is_inside = (self._times >= -_ROUNDING_S) & (self._times < end_s - start_s - _ROUNDING_S)
        self.rate = self._is_inside.sum() / (end_s - start_s)

    def make_runs(self) -> list[Run]:
        """The frames before and after those that can be copied are encoded again."""
        inside = np.flatnonzero(self._is_inside).tolist()
        if not inside or not self._is_whole or self._video.lacks_pts:
            raise _NotPlainError
        bitstream = Bitstream(self._decoder.extradata or b"") if self._decoder.name == "h264" else None
        if not bitstream or not (copied := self._find_copyable(bitstream)):
            return [encode_run(self._decode(0, inside), self.rate)]
        ((_, keyframe),) = self._decode(copied[0], copied[:1])
        frames = [
            CodedFrame(float(self._times[at]), bitstream.to_annex_b(packet), packet.is_keyframe)
            for at, packet in ((at, self._packets[at].packet) for at in copied)
        ]
        runs = [Run(bitstream.parameter_sets, frames, (keyframe.width, keyframe.height))]
        if head := [at for at in inside if at < copied.start]:
            runs.insert(0, encode_run(self._decode(0, head), self.rate))
        if tail := [at for at in inside if at >= copied.stop]:
            idrs = (at for at in range(copied.stop, -1, -1) if bitstream.is_idr(self._packets[at].packet))
            runs.append(encode_run(self._decode(next(idrs), tail), self.rate))
        if len({run.size for run in runs}) > 1:
            raise _NotPlainError
        return runs

    def _find_copyable(self, bitstream: Bitstream) -> range:
        """The longest run from an IDR frame with all the frames of its seconds, and none outside the clip."""
        times = self._times
        # A run can start or stop where every frame before is also shown before every frame after.
        latest, earliest = np.maximum.accumulate(times), np.minimum.accumulate(times[::-1])[::-1]
        edges = np.flatnonzero(np.r_[True, latest[:-1] < earliest[1:], True]).tolist()
        for start in edges[:-1]:
            is_first = self._is_inside[start] and times[start] == earliest[start]
            if is_first and bitstream.is_idr(self._packets[start].packet):
                return range(start, max(stop for stop in edges if self._is_inside[start:stop].all()))
        return range(0)

    def _decode(self, keyframe: int, wanted: Sequence[int]) -> TimedFrames:
        """The frames of these packets in time order, as they are stored."""
        missing, size = set(wanted), None
        self._decoder.flush_buffers()
        for at in [*range(keyframe, wanted[-1] + 1), None]:
            packet = None if at is None else self._packets[at].packet
            if packet is not None:
                packet.pts = at
                self._decoder.skip_frame = "DEFAULT" if at in missing else "NONREF"
            for frame in self._decoder.decode(packet):
                size = size or (frame.width, frame.height)
                if not self._is_plain(frame) or size != (frame.width, frame.height):
                    raise _NotPlainError
                if frame.pts is not None and frame.pts in missing:
                    missing.remove(frame.pts)
                    yield float(self._times[frame.pts]), frame
        if missing:
            raise _NotPlainError

    def _is_plain(self, frame: av.VideoFrame) -> bool:
        (a, b), (c, d) = parse_display_matrix(frame.side_data.get(Type.DISPLAYMATRIX)).tolist()
        return (
            frame.format.name in ("yuv420p", "yuvj420p")
            and {frame.colorspace, frame.color_primaries} <= set(_ORDINARY_COLOURS)
            and frame.color_trc not in (PQ, HLG)
            and (min(a, d) >= 0 and b == c == 0)
            and (self._video.stream.sample_aspect_ratio or 1) == 1
            and not (frame.is_corrupt or frame.interlaced_frame or frame.width % 2 or frame.height % 2)
        )
