"""The fallback decoder: one clip frame by frame, where damage or a gap in the video stops `decoder`."""

from collections.abc import Iterator

import av
from av.container import InputContainer
from av.error import InvalidDataError

from ...drives.footage.recordings import FootageError
from .decoder import Scaler, Span, read_packets
from .sampling import LONGEST_GAP_S, Pixels, Sampling


def decode_every_frame(container: InputContainer, span: Span, sampling: Sampling) -> list[Pixels]:
    """The intact frames that a player would show at the sample times, each at most once."""
    times, scale = sampling.times(*span), Scaler(container.streams.video[0], sampling)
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
    for timed in read_packets(container, seconds):
        timed.packet.pts, time = round(timed.pts_s / tick), timed.dts_s
        yield from decode(timed.packet, time)
    yield from decode(None, time)
