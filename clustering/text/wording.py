"""How a caption is worded, as opposed to what it says: narration, stop words and language."""

from collections.abc import Collection, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from .lexicon import CONTENT, SAME_CONDITION, plural_of, singulars_of
from .negation import IN_SCOPE
from .terms import ParsedCaptions, parse_captions
from .tokens import tokenise_chunk

# General English for telling about a picture, by kind. None of it names a thing or an event on a road.
_NARRATION = {
    "the medium": """
        image images picture photo photograph frame frames video videos clip clips footage scene scenes
        scenario camera cameras dashcam perspective viewpoint viewer shot shots caption description view views
        background foreground sequence series segment recording snapshot glimpse""",
    "showing": """
        show shows showing shown depict depicts depicting depicted capture captures capturing captured display
        displays displaying presents presenting features featuring featured showcase showcases showcasing
        reveals revealing portrays illustrates highlights highlighting emphasizing focus focuses focusing
        provides providing offers offering creating includes including characterized visible seen observed
        present located positioned situated""",
    "hedging": """
        suggest suggests suggesting indicate indicates indicating indicative implies implying appear appears
        appearing seem seems possibly likely probably perhaps potentially presumably generally typical
        typically somewhat slightly partially primarily predominantly clearly relatively""",
    "ordering": """
        initially subsequently finally eventually meanwhile throughout additionally overall furthermore also
        begins concludes progresses unfolds consistent consistently""",
    "abstraction": """
        various several multiple numerous variety object objects action actions element elements detail
        details environment setting surroundings atmosphere context conditions""",
}
NARRATION_WORDS = frozenset(" ".join(_NARRATION.values()).split())

_ENGLISH = "the|and|of|with|is|are|on|at|to|there|no"
# German, French, Spanish, Portuguese, Italian, Dutch, Swedish, Polish, Turkish and Indonesian.
_NOT_ENGLISH = (
    "der|die|das|und|ein|eine|einer|mit|auf|ist|bei|im|le|les|une|un|des|du|et|est|sur|dans|avec|el|los|las|una|y"
    "|con|del|por|en|la|de|uma|um|com|na|em|il|di|che|sulla|het|een|op|och|med|ett|jest|się|ve|bir|dan|yang"
)


def expand_stop_words(texts: Iterable[str]) -> set[str]:
    """Every word of these, in the singular and the plural. "night" also stands for "nighttime"."""
    words = {word for text in texts for chunk in text.split() for word in tokenise_chunk(chunk)}
    words = {word for word in words if word[:1].isalpha()}
    words |= {word for word, condition in SAME_CONDITION.items() if condition in words}
    return words | {form for word in words for form in (plural_of(word), *singulars_of(word))}


def parse_content(captions: pa.Array, stop_words: Collection[str] = ()) -> ParsedCaptions:
    """Parsed captions in which narration gives no terms, and a stop word gives neither terms nor tags."""
    parsed = parse_captions(captions)
    stopped = expand_stop_words(stop_words)
    kept_roles = [~CONTENT if word in NARRATION_WORDS or word in stopped else ~0 for word in parsed.spellings]
    if stopped:
        is_stopped = np.array([word in stopped for word in parsed.spellings]).take(parsed.ids)
        parsed.marks[is_stopped & (parsed.roles & CONTENT != 0)] = IN_SCOPE
    np.bitwise_and(parsed.roles, np.array(kept_roles, np.int32).take(parsed.ids), out=parsed.roles)
    return parsed


def find_narration(captions: ParsedCaptions) -> NDArray[np.bool_]:
    """(captions, words) Which words of narration each caption uses. They tell one captioner from another."""
    spellings, ids, bounds = captions.spellings, captions.ids, captions.bounds
    counts = csr_array((np.ones(len(ids), np.float32), ids, bounds), (len(bounds) - 1, len(spellings)))
    return counts[:, [at for at, word in enumerate(spellings) if word in NARRATION_WORDS]].toarray() > 0


def find_non_english(captions: pa.Array) -> NDArray[np.bool_]:
    """Whether each caption is mostly in another script, or has the words or accents of another language."""
    text = pc.utf8_lower(
        pc.utf8_slice_codeunits(pc.fill_null(captions, pa.scalar("", captions.type)), 0, 200)
    )

    def count(pattern: str) -> NDArray[np.integer]:
        return np.asarray(pc.count_substring_regex(text, pattern))

    is_other_script = count(r"[^\PL\p{Latin}]") > count(r"\p{Latin}+")
    signs = count(rf"\b({_NOT_ENGLISH})\b|[^\P{{Latin}}a-z]")
    return is_other_script | (signs > 1 + 2 * count(rf"\b({_ENGLISH})\b"))
