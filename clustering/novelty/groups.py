"""Group novel clips by the tags and words that make them novel. A group's rule also places later clips."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...drives.grouping import Rows, drive_ids, shuffle_by_id
from ..captions import caption_text
from ..domains import Domains
from ..keywords.choice import share_a_word
from ..keywords.describe import profile_groups
from ..keywords.profile import Profile
from ..model.conditions import MAJOR, restore_tags, store_tags, weigh_tags
from ..tags.matching import Flags, TagMatcher
from ..tags.phrases import parse_phrase, split_words
from ..tags.taxonomy import Tag, Taxonomy
from ..text.terms import ParsedCaptions
from ..text.wording import parse_content
from .shift import Shift

NOVEL = 1.0
"""The `novelty` from which a clip is novel."""
NOVEL_GROUP = "novel_group"
RULES = "rules"
"""In a stored model, the rules of the domains that were made from groups. They have the last `names`."""

Rule = dict[str, Any]
"""Tags and words from `store_tags`. A clip meets the rule if it has the first, or any two."""

_WORD = "word:"
_BATCH_SIZE, _DESCRIBED_CLIPS = 4000, 500
_MIN_OVERLAP, _SAME_CLIPS, _NAME_SHARE = 1 / 3, 0.5, 0.8
_MIN_GROUP_CLIPS, _MIN_WORD_CLIPS, _MIN_GROUP_RATIO = 2, 5, 10


@dataclass(frozen=True)
class NovelGroup:
    """Novel clips that show the same thing.

    Attributes:
        name: After its tag or words. The assignment's table has it as `novel_group`.
        clips: Its number of clips.
        drives: Its number of drives.
        keywords: The terms that set it apart from the pool.
        examples: The captions of `example_clips`.
        example_clips: The ids of its most typical clips.
        rule: The tags and words by which a clip belongs to it.
    """

    name: str
    clips: int
    drives: int
    keywords: list[str]
    examples: list[str]
    example_clips: list[str]
    rule: Rule = field(repr=False)


class BatchTagger:
    """Finds a shift's tags and words, and those of stored rules, in every new clip.

    A word is read as a tag of its own, so that plurals, negation and hedges count in the same way.
    """

    def __init__(
        self,
        shift: Shift,
        taxonomy: Taxonomy,
        rules: Sequence[Rule],
        stop_words: Collection[str],
        is_wanted: Flags,
    ) -> None:
        tags = {name: taxonomy.tags[name] for name in shift.tags.index}
        tags |= {_WORD + word: Tag("", (parse_phrase(word),)) for word in shift.words if split_words(word)}
        self.shift, self.taxonomy, self._stop_words = shift, replace(taxonomy, tags=tags), stop_words
        self._matchers = [TagMatcher(own) for own in (self.taxonomy, *map(restore_tags, rules))]
        self._has_tag, self._rule_met = (
            np.zeros((len(is_wanted), len(tags)), bool),
            np.full(len(is_wanted), -1),
        )
        self._is_left = is_wanted & bool(tags or rules)

    def read_parsed(self, rows: Rows, captions: ParsedCaptions) -> None:
        """Read the parsed captions of the clips at these positions. Threads may share the work."""
        if (is_left := self._is_left[rows]).any():
            has_tag, *by_rule = (matcher.match(captions)[is_left] for matcher in self._matchers)
            rows = rows[is_left]
            self._has_tag[rows], self._rule_met[rows] = has_tag, _find_last_met(by_rule, len(rows))
            self._is_left[rows] = False

    def read(self, clips: pd.DataFrame) -> tuple[pd.DataFrame, NDArray[np.integer]]:
        """A true-or-false column for each tag and word, and the last rule that each clip meets, or -1."""
        for start in range(0, len(clips) if "caption" in clips else 0, _BATCH_SIZE):
            if len(rows := np.flatnonzero(self._is_left[start : start + _BATCH_SIZE])):
                text = caption_text(clips.iloc[start : start + _BATCH_SIZE], rows)
                self.read_parsed(start + rows, parse_content(text, self._stop_words))
        return pd.DataFrame(self._has_tag, columns=pd.Index(list(self.taxonomy.tags))), self._rule_met


def find_groups(
    has_tag: pd.DataFrame, size: int, tagger: BatchTagger, reported: Collection[str]
) -> tuple[list[tuple[str, Rule]], NDArray[np.integer]]:
    """Each group's name and rule, and each clip's group or -1. `has_tag` is from `tagger`.

    A rare tag that is not among the `reported` ones forms no group unless the batch, of `size` clips, has
    many times the pool's share of it. A single clip is no group, and may join another that it fits.
    """
    found, members = list[tuple[str, Rule]](), np.full(len(has_tag), -1)
    for features in _group_features(has_tag, _rank_features(has_tag, size, tagger, reported)):
        is_member = (members < 0) & _meets_rule(has_tag[features].to_numpy())
        if is_member.sum() >= _MIN_GROUP_CLIPS:
            members[is_member] = len(found)
            name = _name_group(has_tag.loc[is_member, features])
            found.append((name, store_tags(tagger.taxonomy, features)))
    return found, members


def _rank_features(
    has_tag: pd.DataFrame, size: int, tagger: BatchTagger, reported: Collection[str]
) -> pd.DataFrame:
    """The tags and words that may form groups, with `is_major`, `is_tag` and `clips`, in that priority."""
    tags, counts = tagger.shift.tags, has_tag.sum()
    is_many = (tags["pool_share"] > 0) & (counts[tags.index] > _MIN_GROUP_RATIO * tags["pool_share"] * size)
    left_out = tags.index[~(tags["is_novel"] & (is_many | tags.index.isin(reported)))]
    is_tag = ~has_tag.columns.astype(str).str.startswith(_WORD)
    is_major = (np.array(weigh_tags(tagger.taxonomy)) >= MAJOR) & is_tag
    ranked = pd.DataFrame({"is_major": is_major, "is_tag": is_tag, "clips": counts}).drop(index=left_out)
    # Of words that always come together, the longer is the more specific: "tumbleweed" before "road".
    ranked["length"] = [len(name) for name in ranked.index] * ~ranked["is_tag"]
    ranked = ranked.sort_values(["is_major", "is_tag", "clips", "length"], ascending=False)
    return ranked[ranked["clips"] > 0].drop(columns="length")


def _group_features(has_tag: pd.DataFrame, ranked: pd.DataFrame) -> list[list[str]]:
    """Lists of the tags and words that mostly occur together, in the order in which they claim clips."""
    features: list[list[str]] = []
    covered: list[Flags] = []
    for name, is_major, is_tag, count in ranked.itertuples():
        has = has_tag[name].to_numpy()
        shared = np.array([np.count_nonzero(has & clips) for clips in covered])
        jaccard = shared / np.array([np.count_nonzero(has | clips) for clips in covered])
        # A deer at night stays apart from the night, whereas a word for the night joins it.
        fits = jaccard >= _SAME_CLIPS if is_major else shared >= _MIN_OVERLAP * count
        if fits.any():
            group = int((jaccard * fits).argmax())
            features[group].append(name)
            covered[group] = _meets_rule(has_tag[features[group]].to_numpy())
        elif is_tag or count >= _MIN_WORD_CLIPS:
            features.append([name])
            covered.append(has)
    # A clip of two groups goes to a major tag's before another, and then to the smaller.
    sizes, is_minor = [clips.sum() for clips in covered], [not ranked["is_major"][own[0]] for own in features]
    return [features[group] for group in np.lexsort((sizes, is_minor))]


def describe_groups(
    table: pd.DataFrame,
    members: NDArray[np.integer],
    found: Sequence[tuple[str, Rule]],
    pool: pd.DataFrame,
    domains: Domains,
) -> list[NovelGroup]:
    """The groups of `find_groups`, set against a sample of the pool, with names that no domain has."""
    groups: list[NovelGroup] = []
    for number, (name, rule) in enumerate(found):
        while name in domains.names or name in (group.name for group in groups):
            name = f"new-{name}"
        clips = table[members == number]
        own, drives = _profile_against_pool(clips, pool, domains), drive_ids(clips).nunique()
        groups.append(
            NovelGroup(name, len(clips), drives, own.keywords, own.examples, own.example_clips, rule)
        )
    return groups


def describe_novel(novel: pd.DataFrame, pool: pd.DataFrame, domains: Domains) -> tuple[list[str], list[str]]:
    """The keywords and typical captions of all novel clips."""
    if novel.empty or pool.empty:
        return [], []
    profile = _profile_against_pool(novel, pool, domains)
    return profile.keywords, profile.examples


def _profile_against_pool(clips: pd.DataFrame, pool: pd.DataFrame, domains: Domains) -> Profile:
    clips = clips.iloc[shuffle_by_id(clips)[:_DESCRIBED_CLIPS]]
    both = pd.concat([clips.filter(["clip_id", "drive_id", "caption"]), pool], ignore_index=True)
    groups = (np.arange(len(both)) >= len(clips)).astype(np.intp)
    return profile_groups(both, groups, ["novel", "pool"], domains.settings.get("stop_words", ()))[0]


def _meets_rule(has_tag: Flags) -> Flags:
    return has_tag[:, 0] | (has_tag.sum(axis=1) >= 2)


def _find_last_met(by_rule: Sequence[Flags], clips: int) -> NDArray[np.integer]:
    last = np.full(clips, -1)
    for number, has_tag in enumerate(by_rule):
        last[_meets_rule(has_tag)] = number
    return last


def _name_group(has_tag: pd.DataFrame) -> str:
    """Its first tag, or else its first word, with a second if nearly all of its clips have that too."""
    first, *others = map(str, has_tag)
    if not first.startswith(_WORD):
        return first
    word = first.removeprefix(_WORD)
    common = (name.removeprefix(_WORD) for name in others if has_tag[name].mean() >= _NAME_SHARE)
    second = next((other for other in common if not share_a_word(word, other)), None)
    return f"{word}+{second}" if second else word
