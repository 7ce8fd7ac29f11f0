"""Decode video: a chunk in one pass and only as far as its frames need, or as a fallback frame by frame."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import av
import numpy as np
from av.container import InputContainer
from av.error import InvalidDataError
from av.video.reformatter import VideoReformatter

from ...drives.footage.recordings import FootageError
from .sampling import LONGEST_GAP_S, Pixels, Sampling, choose_frames

Span = tuple[float, float]

_MAX_BYTES_HELD = 1 << 28
_MAX_CLIPS_HELD_BACK = 2
# Block edges are 4 to 16 pixels apart, so scaling by this much smooths them as the deblocking filter would.
_SHRINK_THAT_DEBLOCKS = 3


@dataclass
class _TimedPacket:
    """A packet with its presentation and decoding times, in seconds from the start of the stream."""

    packet: av.Packet
    pts_s: float
    dts_s: float


@dataclass
class _Plan:
    """How to get one clip's frames. Packets are numbered in decoding order."""

    shown: list[int]
    packets: dict[int, av.Packet]
    """Those that the clips before have not decoded."""
    early: set[int]
    """Those decoded by now that belong to a later clip, which may show them."""


class _Scaler:
    """Decoded frames as upright RGB, all of the size of the first."""

    def __init__(self, stream: av.VideoStream, sampling: Sampling) -> None:
        self._sampling, self._pixel_shape = sampling, float(stream.sample_aspect_ratio or 1)
        self._reformatter = VideoReformatter()
        self._size: tuple[int, int] | None = None

    def __call__(self, frame: av.VideoFrame) -> Pixels:
        self._size = self._size or self._sampling.scaled_size(frame.width * self._pixel_shape, frame.height)
        scaled = self._reformatter.reformat(frame, *self._size, "rgb24", interpolation="AREA", threads=1)
        return np.rot90(scaled.to_ndarray().astype(np.uint8, copy=False), round(frame.rotation / 90))


def _read_packets(container: InputContainer, seconds: float) -> Iterator[_TimedPacket]:
    """A newly opened video's packets in decoding order, from a keyframe at or before `seconds`."""
    stream = container.streams.video[0]
    tick, origin = float(stream.time_base or 1), stream.start_time or 0

    def timed() -> Iterator[_TimedPacket]:
        decoded = origin
        for packet in container.demux(stream):
            if packet.size:
                decoded = decoded if packet.dts is None else packet.dts
                shown = decoded if packet.pts is None else packet.pts
                yield _TimedPacket(packet, (shown - origin) * tick, (decoded - origin) * tick)

    margin = 0.0
    while True:
        # Formats without an index, such as MPEG-TS, may land after the time asked for.
        if seconds > 0:
            container.seek(origin + int((seconds - margin) / tick), stream=stream)
        packets = timed()
        first = next((each for each in packets if each.packet.is_keyframe), None)
        if (first and first.pts_s <= seconds) or margin >= seconds:
            return chain([first], packets) if first else iter(())
        margin = 2 * margin + 2


def decode_needed_frames(
    container: InputContainer, spans: Sequence[Span], sampling: Sampling
) -> Iterator[list[Pixels]]:
    """Each span's frames. Ends early, or raises, at the first sign of damage or of a gap."""
    stream = container.streams.video[0]
    decoder, scale = stream.codec_context, _Scaler(stream, sampling)
    # Clips are read side by side, and skipping by packet needs a decoder that takes them one at a time.
    decoder.thread_count = 1
    scaled_width, _ = sampling.scaled_size(decoder.width or 1, decoder.height or 1)
    if decoder.width >= _SHRINK_THAT_DEBLOCKS * scaled_width:
        decoder.options = {"skip_loop_filter": "all"}
    # The decoder holds frames back to reorder them, so a clip may be completed by the next one's packets.
    unfinished: deque[_Plan] = deque()
    kept: dict[int, Pixels | None] = {}

    def decode(packet: av.Packet | None) -> Iterator[list[Pixels]]:
        for frame in decoder.decode(packet):
            if frame.is_corrupt:
                raise FootageError("has a damaged frame")
            if frame.pts is not None and frame.pts in kept:
                kept[frame.pts] = scale(frame)
        if packet is None:
            decoder.flush_buffers()
        while unfinished:
            frames = [frame for number in unfinished[0].shown if (frame := kept[number]) is not None]
            if len(frames) < len(unfinished[0].shown):
                return
            unfinished.popleft()
            yield frames

    last_decoded = -1
    for plan in _plan_clips(_read_packets(container, spans[0][0]), spans, sampling):
        if len(unfinished) > _MAX_CLIPS_HELD_BACK:
            break
        unfinished.append(plan)
        kept = {number: kept.get(number) for each in unfinished for number in (*each.shown, *each.early)}
        for number, packet in plan.packets.items():
            if number != last_decoded + 1:
                yield from decode(None)
            decoder.skip_frame = "DEFAULT" if number in kept else "NONREF"
            # Numbers tell the frames apart where timestamps are missing or repeated, as in AVI.
            packet.pts = last_decoded = number
            yield from decode(packet)
    yield from decode(None)


def _plan_clips(
    packets: Iterator[_TimedPacket], spans: Sequence[Span], sampling: Sampling
) -> Iterator[_Plan]:
    held: list[_TimedPacket] = []
    first_number = undecoded = 0
    for start_s, end_s in spans:
        size = sum(each.packet.size for each in held)
        while (not held or held[-1].dts_s < end_s) and (following := next(packets, None)):
            held.append(following)
            if (size := size + following.packet.size) > _MAX_BYTES_HELD or following.packet.is_corrupt:
                return
        times = np.array([each.pts_s for each in held])
        is_key = np.array([each.packet.is_keyframe for each in held], bool)
        if (choice := choose_frames(times, is_key, start_s, end_s, sampling)) is None:
            return
        new = [index for index in choice.needed if index >= undecoded]
        undecoded = max(undecoded, choice.needed[-1] + 1)
        yield _Plan(
            [first_number + index for index in choice.shown],
            {first_number + index: held[index].packet for index in new},
            {first_number + index for index in range(undecoded) if times[index] >= end_s},
        )
        dropped = choice.last_keyframe
        held, first_number, undecoded = held[dropped:], first_number + dropped, undecoded - dropped


def decode_every_frame(container: InputContainer, span: Span, sampling: Sampling) -> list[Pixels]:
    """The fallback for damage and gaps: the intact frames on screen at the sample times, each once."""
    times, scale = sampling.times(*span), _Scaler(container.streams.video[0], sampling)
    waiting, pixels = list(times), []
    shown: av.VideoFrame | None = None
    shown_until, covered, is_damaged = 0.0, 0, False

    def show_until(seconds: float) -> None:
        nonlocal covered
        due = [time for time in waiting if time < seconds]
        del waiting[: len(due)]
        if shown is not None and (seen := sum(time <= shown_until + LONGEST_GAP_S for time in due)):
            pixels.append(scale(shown))
            covered += seen

    for time, frame in _decode_from(container, span[0]):
        show_until(time)
        if not waiting:
            break
        is_damaged |= frame is None and time >= span[0]
        seconds = float((frame.duration or 0) * (frame.time_base or 0)) if frame is not None else 0
        # A frame that ends before the clip begins belongs to the clip before.
        shown, shown_until = frame if time + seconds >= span[0] else None, time + seconds
    if waiting and waiting[-1] > shown_until + LONGEST_GAP_S:
        ending = f"at {shown_until:.1f} s" if shown_until else "before it"
        raise FootageError(f"is cut short: its video ends {ending}")
    show_until(span[1])
    if not pixels:
        raise FootageError("has no frame that can be decoded")
    # Some containers pass over damage in silence, so a gap that leaves little of a clip counts as damage too.
    if covered < len(times) / (2 if is_damaged else 4):
        raise FootageError(f"is damaged: only {covered} of its {len(times)} frames can be decoded")
    return pixels


def _decode_from(container: InputContainer, seconds: float) -> Iterator[tuple[float, av.VideoFrame | None]]:
    """(seconds, frame), with None for damage, and for the corrupt frames after it until the next keyframe."""
    stream = container.streams.video[0]
    tick = float(stream.time_base or 1)
    is_intact = True

    def decode(packet: av.Packet | None, time: float) -> Iterator[tuple[float, av.VideoFrame | None]]:
        nonlocal is_intact
        try:
            frames = stream.codec_context.decode(packet)
        except InvalidDataError:
            frames = None
        if frames is None or (packet is not None and packet.is_corrupt):
            is_intact = False
            yield time, None
            return
        for frame in frames:
            is_intact = (is_intact or bool(frame.key_frame)) and not frame.is_corrupt
            yield (frame.pts or 0) * tick, frame if is_intact else None

    time = 0.0
    for timed in _read_packets(container, seconds):
        timed.packet.pts, time = round(timed.pts_s / tick), timed.dts_s
        yield from decode(timed.packet, time)
    yield from decode(None, time)
