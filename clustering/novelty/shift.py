"""Tests of how a batch of captions differs from the pool's, in what they say and in how they say it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ...drives.grouping import Rows, drive_ids
from ..captions import caption_text
from ..model.conditions import MAJOR, weigh_tags
from ..significance import critical_z, g_test
from ..tags.matching import Flags, TagMatcher
from ..tags.taxonomy import Taxonomy
from ..text.lexicon import CONTENT, role_of
from ..text.terms import ParsedCaptions, find_terms
from ..text.tfidf import Floats
from ..text.wording import NARRATION_WORDS, parse_content

_FALSE_ALARM_RATE = 0.01
"""The chance that a batch like the pool fails any test of one family, such as the tags."""
_MIN_RATIO, _MIN_DIFFERENCE = 2.0, 0.25
_RARE_TAG, _RARE_WORD, _WORD_RATIO = 0.02, 0.005, 10.0
_REWORDED_RATIO, _MIN_REWORDED_CLIPS = 5.0, 15
_MIN_STYLE_WORDS, _MIN_ADDED_STYLE_WORDS, _MIN_REPLACED_WORDS = 3, 10, 2
_MAX_TAG_DISTANCE, _MIN_STYLE_DISTANCE, _STYLE_PER_TAG_DISTANCE = 0.4, 0.12, 0.3
_WORD = re.compile(r"[^\W\d_]{2,}(-[^\W\d_]+)*")


@dataclass(frozen=True)
class Shares:
    """How common some features are in a batch and in the pool. Each array is (features,).

    Attributes:
        new: The share of the batch's clips that have the feature.
        pool: The same in the pool.
        z: The signed root of the G statistic, with Rao and Scott's correction for clips that share a drive.
    """

    new: Floats
    pool: Floats
    z: Floats

    @classmethod
    def compare(cls, presence: csr_array, is_new: Flags, drives: NDArray[np.integer]) -> Self:
        """`presence` (clips, features) is 0 or 1, and `drives` (clips,) numbers each clip's drive from 0."""
        clips, sizes = len(drives), np.bincount(drives).astype(float)
        by_drive = csr_array(csr_array((np.ones(clips), (drives, np.arange(clips)))) @ presence)
        total, new = by_drive.sum(axis=0), is_new.astype(float) @ presence
        share, batch = total / clips, int(is_new.sum())
        # The design effect: clips of a drive are alike, which multiplies the variance by this much.
        squares = by_drive.power(2).sum(axis=0) - 2 * share * (sizes @ by_drive) + share**2 * (sizes @ sizes)
        effect = np.maximum(squares / np.maximum(total * (1 - share), 1e-9), 1)
        z = g_test(new, total, batch, clips, effect)

        # One long sighting in the pool would hide many short ones, so drives are also counted once each.
        # Longer drives see more, so that must hold per clip as well as per drive.
        seen, is_new_drive = csr_array(by_drive > 0).astype(float), np.bincount(drives, is_new) > 0
        counts = is_new_drive @ seen, seen.sum(axis=0)
        z_drives = np.minimum(g_test(*counts, is_new_drive.sum(), len(sizes)), g_test(*counts, batch, clips))
        z = np.where(z_drives > np.abs(z), z_drives, z)
        return cls(new / max(batch, 1), (total - new) / max(clips - batch, 1), z)

    @property
    def is_significant(self) -> Flags:
        """In either direction, with Bonferroni's correction for the features that occur."""
        return np.abs(self.z) > critical_z(_FALSE_ALARM_RATE, np.count_nonzero(self.new + self.pool))

    def is_much_more(self, ratio: Floats | float = _MIN_RATIO) -> Flags:
        is_large = (self.new >= ratio * self.pool) | (self.new >= self.pool + _MIN_DIFFERENCE)
        return self.is_significant & (self.z > 0) & is_large


@dataclass(frozen=True)
class Shift:
    """How a batch's captions differ from the pool's.

    Attributes:
        tags: A row for each tag that matters: its `share` and `pool_share`; whether it `is_more` common in
            the batch; and whether it `is_novel`, which is so rare in the pool that it makes a clip novel.
        words: The words that recur in the batch and that the pool all but lacks.
        is_reworded: The batch tells of like scenes in other words, as another captioner would.
    """

    tags: pd.DataFrame
    words: list[str]
    is_reworded: bool

    def keep_changed_tags(self) -> Self:
        """A copy with only the tags that are new or more common in the samples."""
        is_new = (self.tags["pool_share"] == 0) & (self.tags["share"] > 0)
        return replace(self, tags=self.tags.loc[self.tags["is_more"] | is_new], words=[])


def measure_shift(
    new: pd.DataFrame, pool: pd.DataFrame, taxonomy: Taxonomy, stop_words: Sequence[str]
) -> Shift:
    """Compare two samples of clips, which all have captions."""
    if new.empty or pool.empty:
        return Shift(
            pd.DataFrame(columns=["share", "pool_share", "is_more", "is_novel"], dtype=bool), [], False
        )
    parsed = parse_content(pa.concat_arrays([caption_text(new), caption_text(pool)]), stop_words)
    is_new, drives = np.arange(len(new) + len(pool)) < len(new), _number_drives(new, pool)
    terms, presence = find_terms(parsed)
    tags = Shares.compare(csr_array(TagMatcher(taxonomy).match(parsed)), is_new, drives)
    words = Shares.compare(presence, is_new, drives)
    style = Shares.compare(_find_style_words(parsed), is_new, drives)

    is_major = np.array(weigh_tags(taxonomy)) >= MAJOR
    is_rare = tags.pool < _RARE_TAG
    if is_reworded := _is_reworded(tags, words, style):
        # Whether a caption has a minor tag, some word or a stray rare tag is up to the captioner.
        is_many = (tags.pool == 0) & (tags.new * len(new) >= _MIN_REWORDED_CLIPS)
        is_more = is_major & (tags.is_much_more(np.where(is_rare, _MIN_RATIO, _REWORDED_RATIO)) | is_many)
        is_novel, new_words = is_more & is_rare, []
    else:
        is_more = tags.is_much_more()
        is_novel = (is_major | is_more) & is_rare
        is_new_word = words.is_much_more(_WORD_RATIO) & (words.pool < _RARE_WORD)
        new_words = sorted(filter(_WORD.fullmatch, (terms[term] for term in np.flatnonzero(is_new_word))))
    table = pd.DataFrame(
        {"share": tags.new, "pool_share": tags.pool, "is_more": is_more, "is_novel": is_novel}
    )
    return Shift(table.set_axis(list(taxonomy.tags)).loc[is_more | is_novel], new_words, is_reworded)


def _number_drives(new: pd.DataFrame, pool: pd.DataFrame) -> Rows:
    """For the clips of both tables, a number that those of one drive in one table share."""
    first, second = pd.factorize(drive_ids(new))[0], pd.factorize(drive_ids(pool))[0]
    return np.concatenate([first, second + first.max(initial=-1) + 1])


def _find_style_words(captions: ParsedCaptions) -> csr_array:
    """(captions, words) Which function words and words of narration each caption uses, as in stylometry."""
    spellings, ids, bounds = captions.spellings, captions.ids, captions.bounds
    is_style = np.array([word in NARRATION_WORDS or not role_of(word) & CONTENT for word in spellings])
    used = np.zeros((len(bounds) - 1, is_style.sum() + 1), np.bool_)
    columns = is_style.cumsum() * is_style  # All other words share the first.
    used[np.repeat(np.arange(len(used)), np.diff(bounds)), columns[ids[bounds[0] : bounds[-1]]]] = True
    return csr_array(used[:, 1:])


def _is_reworded(tags: Shares, words: Shares, style: Shares) -> bool:
    """The tags are broadly the pool's, and either the style changed or common words gave way to others."""
    overlap = np.sqrt(tags.new * tags.pool).sum() / max(np.sqrt(tags.new.sum() * tags.pool.sum()), 1e-9)
    tag_distance, difference = 1 - overlap, style.new - style.pool
    if tag_distance > _MAX_TAG_DISTANCE:
        return False
    is_gone = words.is_significant & (words.pool >= _MIN_DIFFERENCE) & (words.new * _WORD_RATIO <= words.pool)
    if is_gone.sum() >= _MIN_REPLACED_WORDS and not tags.is_much_more().any():
        return True
    # One added sentence brings a few function words, but takes none away.
    changes = difference[style.is_significant]
    has_changed = len(changes) >= (_MIN_STYLE_WORDS if (changes < 0).any() else _MIN_ADDED_STYLE_WORDS)
    # The Bray-Curtis distance. Other scenes change one captioner's style too, though less.
    distance = np.abs(difference).sum() / max((style.new + style.pool).sum(), 1e-9)
    return has_changed and bool(distance > _MIN_STYLE_DISTANCE + _STYLE_PER_TAG_DISTANCE * tag_distance)
