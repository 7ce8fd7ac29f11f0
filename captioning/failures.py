"""The failed clips of a job. Each is listed, but like failures share a line in the log."""

import logging
import re
from collections import defaultdict

from ..common.errors import pluralise, some_of

logger = logging.getLogger(__name__)

# A model's words, file names, and whatever holds a digit, such as a time or a request's id.
_PARTICULARS = re.compile(r'(?<=\()"[^"]*"(?=\))|\S*(?:[/\\\d]|\.\w)\S*')


def kind_of_failure(reason: str) -> str:
    return _PARTICULARS.sub("", reason)


class FailureLog:
    def __init__(self, reasons: dict[str, str]) -> None:
        self.reasons = reasons
        """By the id of the drive or clip."""
        self._clips_by_kind = defaultdict[tuple[str, str], list[str]](list)

    def add(self, clip_id: str, reason: str, missing: str = "caption") -> None:
        """The first of its kind is logged at once."""
        self.reasons[clip_id] = reason
        alike = self._clips_by_kind[missing, kind_of_failure(reason)]
        alike.append(clip_id)
        if len(alike) == 1:
            logger.warning(f"No {missing} for {clip_id}: {reason}.")

    def forget_clips(self) -> None:
        """Before they are all tried again."""
        for clip_ids in self._clips_by_kind.values():
            for clip_id in clip_ids:
                del self.reasons[clip_id]
        self._clips_by_kind.clear()

    def log_repeats(self) -> None:
        for first, *others in self._clips_by_kind.values():
            if others:
                logger.warning(
                    f"{pluralise(len(others), 'more clip')} failed as {first} did: {some_of(others)}."
                )
