"""The tags that the default recipe reads, how much each weighs, and their form in a domains folder."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from ..tags.phrases import Phrase
from ..tags.taxonomy import Tag, Taxonomy

MAJOR = 2.0
"""From this weight on, a tag is a condition that changes what a planner sees or may do."""

_GROUP_WEIGHTS = {
    "light": 0.3,
    "weather": 0.3,
    "surface": 1.0,
    "road": 0.7,
    "junction": 0.8,
    "surroundings": 0.6,
    "traffic": 0.7,
    "road_users": 0.6,
    "manoeuvre": 1.5,
    "works": 0.5,
    "rare_events": MAJOR,
}
_OWN_WEIGHT = 2.5
_TAG_WEIGHTS = {
    **dict.fromkeys(["night", "rain", "snow", "fog"], 3.5),
    **dict.fromkeys(["tunnel", "unpaved", "flood", "roundabout"], MAJOR),
    # Where a planner must give way. A change of speed only follows from the situation.
    **dict.fromkeys(["left_turn", "right_turn", "stop_sign"], 1.9),
    **dict.fromkeys(["accelerating", "braking"], 0.4),
    **dict.fromkeys(["construction", "traffic_light", "highway", "twilight", "storm"], 1.5),
    **dict.fromkeys(["vegetation", "parked_vehicle", "residential", "rural", "lead_vehicle"], 1.1),
    # Whether a caption mentions these depends more on the captioner than on the scene.
    **dict.fromkeys(["multi_lane", "light_traffic"], 0.3),
    "day": 0.0,
}
_PART_OF = {"wet_road": "rain", "ice": "snow", "traffic_cone": "construction"}


def merge_tags(taxonomy: Taxonomy, stop_words: Collection[str] = ()) -> Taxonomy:
    """Tags that captioners use for one another become one: a wet road counts as rain."""
    merged: dict[str, Tag] = {}
    for name, tag in taxonomy.tags.items():
        whole = _PART_OF[name] if _PART_OF.get(name) in taxonomy.tags else name
        if whole not in stop_words:
            own = merged.get(whole, Tag(taxonomy.tags[whole].group))
            phrases = own.phrases + tag.synonyms + tag.phrases
            merged[whole] = Tag(own.group, (), phrases, own.exceptions + tag.exceptions)
    return Taxonomy(merged, taxonomy.hedges)


def weigh_tags(taxonomy: Taxonomy) -> list[float]:
    """A user's own tags weigh much, since they were added to be told apart."""
    tags = taxonomy.tags.items()
    return [_TAG_WEIGHTS.get(name, _GROUP_WEIGHTS.get(tag.group, _OWN_WEIGHT)) for name, tag in tags]


def store_tags(taxonomy: Taxonomy, names: Iterable[str]) -> dict[str, Any]:
    """These tags as plain text, so that saved domains do not change when the taxonomy does."""
    tags = {name: taxonomy.tags[name] for name in names}
    texts = {name: [_spell(t.synonyms + t.phrases), _spell(t.exceptions)] for name, t in tags.items()}
    return {"tags": texts, "hedges": _spell(taxonomy.hedges)} if tags else {}


def restore_tags(stored: Mapping[str, Any]) -> Taxonomy:
    texts = stored.get("tags", {}).items()
    tags = {name: Tag("", (), _read(phrases), _read(exceptions)) for name, (phrases, exceptions) in texts}
    return Taxonomy(tags, _read(stored.get("hedges", "")))


def _spell(phrases: Iterable[Phrase]) -> str:
    return ", ".join(" ".join("|".join(sorted(place)) or "*" for place in phrase) for phrase in phrases)


def _read(text: str) -> tuple[Phrase, ...]:
    phrases = (phrase.split() for phrase in text.split(", ") if phrase)
    return tuple(tuple(frozenset(place.split("|")) - {"*"} for place in phrase) for phrase in phrases)
