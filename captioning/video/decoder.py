"""Decode video: a chunk in one pass and only as far as its frames need, or as a fallback frame by frame."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain

import av
import numpy as np
from av.error import InvalidDataError

from ...drives.footage.errors import FootageError
from ...drives.footage.videos import LONGEST_REORDERING_FRAMES, TimedPacket, Video
from .display import FrameConverter, ScaledSize
from .sampling import LONGEST_GAP_S, Frames, Pixels, Sampling, choose_frames

Span = tuple[float, float]
_TimedFrame = tuple[float, float, av.VideoFrame | None]

_MAX_BYTES_HELD = 1 << 28
_MAX_CLIPS_HELD_BACK = 2
_ROUNDING_S = 1e-6
_LEADS_S = (0, 10, 30)
# Block edges are 4 to 16 pixels apart, so scaling by this much smooths them as the deblocking filter would.
_SHRINK_THAT_DEBLOCKS = 3


@dataclass
class _Plan:
    """How to get one clip's frames. Packets are numbered in decoding order."""

    shown: list[int]
    packets: dict[int, av.Packet]
    """Those that the clips before have not decoded."""
    early: set[int]
    """Those decoded by now that belong to a later clip, which may show them."""


def decode_needed_frames(video: Video, spans: Sequence[Span], sampling: Sampling) -> Iterator[list[Pixels]]:
    """Each span's frames. Ends early, or raises, at the first sign of damage or of a gap."""
    if video.lacks_pts:
        return
    decoder, convert = video.stream.codec_context, FrameConverter(video.stream, sampling.scaled_size)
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
                raise FootageError("it has a damaged frame")
            if frame.pts is not None and frame.pts in kept:
                kept[frame.pts] = convert(frame)
        if packet is None:
            decoder.flush_buffers()
        while unfinished:
            frames = [frame for number in unfinished[0].shown if (frame := kept[number]) is not None]
            if len(frames) < len(unfinished[0].shown):
                return
            unfinished.popleft()
            yield frames

    last_decoded = -1
    for plan in _plan_clips(video.read_packets(spans[0][0]), spans, sampling):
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


def _plan_clips(packets: Iterator[TimedPacket], spans: Sequence[Span], sampling: Sampling) -> Iterator[_Plan]:
    held: list[TimedPacket] = []
    first_number = undecoded = 0
    for start_s, end_s in spans:
        size = sum(each.packet.size for each in held)
        while (not held or held[-1].dts_s < end_s) and (following := next(packets, None)):
            held.append(following)
            if (size := size + following.packet.size) > _MAX_BYTES_HELD or following.is_damaged:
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


def decode_every_frame(video: Video, span: Span, sampling: Sampling) -> Frames:
    """The fallback for damage and gaps: the intact frames on screen at the sample times, each once."""
    times, convert = sampling.times(*span), FrameConverter(video.stream, sampling.scaled_size)
    waiting, pixels = list(times), []
    shown: av.VideoFrame | None = None
    shown_until, covered, is_damaged = 0.0, 0, False

    def show_until(seconds: float) -> None:
        nonlocal covered
        due = [time for time in waiting if time < seconds]
        del waiting[: len(due)]
        if shown is not None and (seen := sum(time <= shown_until + LONGEST_GAP_S for time in due)):
            pixels.append(convert(shown))
            covered += seen

    for time, until, frame in _decode_from(video, span[0]):
        show_until(time)
        if not waiting:
            break
        is_damaged |= frame is None and time >= span[0]
        # A frame that ends before the clip begins belongs to the clip before.
        shown, shown_until = frame if until >= span[0] else None, until
    if waiting:
        _check_end(shown_until, waiting[-1])
    show_until(span[1])
    if not pixels:
        raise FootageError("it has no frame that can be decoded")
    # Some containers pass over damage in silence, so a gap that leaves little of a clip counts as damage too.
    if covered < len(times) / (2 if is_damaged else 4):
        raise FootageError(f"it is damaged: only {covered} of its {len(times)} frames can be decoded")
    return Frames(np.stack(pixels), (span[1] - span[0]) * (covered / len(times)))


def decode_span(video: Video, span: Span, scaled_size: ScaledSize) -> Iterator[tuple[float, Pixels]]:
    """Every intact frame of a span, with its seconds in the recording."""
    convert, reached = FrameConverter(video.stream, scaled_size), 0.0
    for time, until, frame in _decode_from(video, span[0]):
        if frame is not None and time + _ROUNDING_S >= span[1]:
            return
        if frame is not None and time + _ROUNDING_S >= span[0]:
            yield time, convert(frame)
        reached = until
    _check_end(reached, span[1])


def _check_end(reached_s: float, wanted_s: float) -> None:
    if wanted_s > reached_s + LONGEST_GAP_S:
        raise FootageError(
            f"it is cut short: its video ends {f'at {reached_s:.1f} s' if reached_s else 'earlier'}"
        )


def _decode_from(video: Video, seconds: float) -> Iterator[_TimedFrame]:
    """(start, end, frame) in seconds. The frame is None from any damage until the next keyframe."""
    # With intra refresh, a keyframe only begins a picture that takes seconds to complete.
    for lead_s in _LEADS_S:
        with Video(video.path, video.fps) if lead_s else nullcontext(video) as unread:
            frames = _decode_from_keyframe(unread, seconds - lead_s)
            first = next(frames, None)
            if (first and first[0] <= seconds) or lead_s >= min(seconds, _LEADS_S[-1]):
                yield from chain([first], frames) if first else ()
                return


def _decode_from_keyframe(video: Video, seconds: float) -> Iterator[_TimedFrame]:
    is_intact, time = True, 0.0
    # By packet number, the times of the frames that the decoder has yet to give.
    pending: dict[int, Span] = {}
    if video.lacks_pts:
        # Start early enough for the frames that a seek loses to have been counted.
        seconds -= 2 * LONGEST_REORDERING_FRAMES / (video.fps or float(video.stream.guessed_rate or 1))
    for number, timed in enumerate(chain(video.read_packets(max(seconds, 0)), [None])):
        if timed:
            timed.packet.pts, time = number, timed.dts_s
            pending[number] = timed.pts_s, timed.pts_s + timed.duration_s
        try:
            frames = video.stream.codec_context.decode(timed.packet if timed else None)
        except InvalidDataError:
            frames = None
        if frames is None or (timed and timed.is_damaged):
            is_intact = False
            yield time, time, None
            continue
        for frame in frames:
            is_intact = (is_intact or bool(frame.key_frame)) and not frame.is_corrupt
            own = frame.pts or 0
            if video.lacks_pts and own in pending:
                # Frames come out in the order of showing, so each takes the earliest time that is left.
                later = [
                    other for other in pending if other != own and other >= own - LONGEST_REORDERING_FRAMES
                ]
                times = sorted(pending.values())[-len(later) - 1 :]
                pending = dict(zip([own, *later], times, strict=True))
            yield *pending.pop(own, (time, time)), frame if is_intact else None
