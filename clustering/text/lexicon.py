"""The English words that shape a caption without saying what is in the scene."""

from functools import lru_cache

# A word's roles are bit flags.
CONTENT, PLURAL, FILLER, FULL_STOP, COMMA, COLON, AND, OR, OF = (1 << bit for bit in range(9))
ARTICLE, ANY, AUXILIARY, HEDGE, SEEN, SHOWS, TRACE, PREPOSITION = (1 << bit for bit in range(9, 17))
NEW_CLAUSE, APPEAR, NO, NOT, WITHOUT, EMPTY, ABSENT, NONE = (1 << bit for bit in range(17, 25))
LINE_BREAK, EXAMPLE, ACTOR, ACTIVITY = (1 << bit for bit in range(25, 29))

_WORDS = {
    FULL_STOP: ". ! ? ; ( ) [ ] { } | ¶",
    LINE_BREAK: "¶",
    COMMA: ",",
    COLON: ": =",
    AND: "and &",
    OR: "or nor /",
    OF: "of from",
    ARTICLE: ("a an the this that these those its their his her our your some several many few both each"),
    ANY: "any single anything one",
    AUXILIARY: (
        "is are was were be been being am can could may might must will would should do does did has have "
        "had appear appears appeared seem seems seemed remain remains to"
    ),
    # Passed over inside a noun phrase: no *other visible* cars.
    HEDGE: (
        "other others additional further more any single visible discernible noticeable apparent obvious "
        "significant notable immediate distinct specific particular observable evident actual real such "
        "nearby currently immediately clearly directly readily easily visibly actually completely entirely "
        "totally notably also even yet almost virtually really very quite relatively fairly mostly largely "
        "distinctly"
    ),
    # Say that a thing is there: are not *visible*.
    SEEN: (
        "visible present seen observed observable detected detectable discernible noticeable apparent "
        "evident shown depicted captured found spotted noted sight view around anywhere "
        "scene frame image picture photo video clip area vicinity"
    ),
    # Come between a negation and its object: does not *contain* cars.
    SHOWS: (
        "see show shows showing contain contains include includes feature features depict depicts observe "
        "detect spot encounter reveal reveals notice have has"
    ),
    NEW_CLAUSE: (
        "but while although though however whereas yet as because since so where when there here it they he "
        "she we i you which who except apart aside besides only just"
    ),
    APPEAR: "appear appears exist exists",
    NO: "no neither nor zero",
    NOT: "not never nowhere hardly barely",
    WITHOUT: "without lacks lacking lack",
    # Negate what follows their "of": *devoid* of cars.
    EMPTY: "devoid free clear empty void absence absent lack none bereft",
    ABSENT: "absent missing nonexistent lacking",
    # Negate what precedes their colon: pedestrians: *none*.
    NONE: "none no false null nil 0 zero absent",
    # Stand for what follows their "of": no *sign* of cars.
    TRACE: "sign signs evidence indication indications trace traces presence",
    EXAMPLE: "such like including",
    # "no pedestrian traffic" negates pedestrians, not traffic.
    ACTOR: "pedestrian foot human vehicle vehicular cyclist bicycle construction",
    ACTIVITY: "activity traffic movement movements count",
    PREPOSITION: (
        "from in on at by with within into onto over under above below behind beside between among along "
        "alongside across through throughout toward towards near past against amid for during after before "
        "off out up down about via per than like beyond upon due including"
    ),
}

# How a model talks about a picture, as opposed to what is in the picture.
_FILLER = """
image images picture photo photograph frame frames video clip footage scene scenes scenario camera cameras
dashcam front-view front-facing ego ego-vehicle perspective viewpoint viewer shot caption description overall
captures capture capturing displays display displaying presents depicting featuring featured taken showcases
suggests suggest suggesting suggested indicates indicate indicating indicated indicative implies implying
appearing possibly possible likely probably perhaps potentially potential presumably generally typically
typical somewhat slightly partially primarily predominantly prominently prominent various multiple numerous
one two three four another all most much every either whether if then thus therefore additionally overall too
well left right left-hand right-hand side sides ahead front center centre middle foreground background
distance distant far farther closer close next adjacent vicinity proximity direction directions part parts
portion located positioned situated placed set characterized consists consisting provides provide providing
creating creates create adding adds giving gives making makes contributing contribute given based what how
them itself own same different current moment time point type kind elements element details detail object
objects area areas environment setting surroundings surrounding atmosphere condition conditions context
lined lining flanked bordered surrounded runs running extends stretches leading looks look yes true etc
"""
_PLURALS = frozenset({"people", "children", "men", "women", "police", "personnel"})
_FILLER_WORDS = frozenset(_FILLER.split())
_ROLES: dict[str, int] = {}
for _role, _words in _WORDS.items():
    for _word in _words.split():
        _ROLES[_word] = _ROLES.get(_word, 0) | _role
FUNCTION_WORDS = frozenset(
    word
    for word, role in _ROLES.items()
    if role & (ANY | ARTICLE | AUXILIARY | NEW_CLAUSE | OF | PREPOSITION)
)
# These also name things in a scene: a clear sky, an empty road, a stop sign.
_ALSO_CONTENT = frozenset({"clear", "empty", "free", "sign", "signs"})

# Captioners have many words for the light and the weather, which must not split or hide those domains.
SAME_CONDITION = {
    word: condition
    for condition, words in {
        "night": "nighttime night-time nightfall nightly midnight nocturnal darkness",
        "day": "daytime daylight",
        "rain": "rainy raining rainfall downpour drizzle",
        "snow": "snowy snowing snowfall snow-covered",
        "fog": "foggy mist misty",
    }.items()
    for word in words.split()
}

SPELLED_OUT = {
    "[]": ("none",),
    "cannot": ("can", "not"),
    "can't": ("can", "not"),
    "won't": ("will", "not"),
    "nobody": ("no", "people"),
    "no-one": ("no", "people"),
    "anyone": ("any", "people"),
    "anybody": ("any", "people"),
    "non-existent": ("nonexistent",),
    "w/o": ("without",),
    "n/a": ("none",),
}


# These say little unless a noun follows them.
_VAGUE = """
recent ongoing impending large small tall low high limited mix row says reads away facing casting marked
double solid separated separating divided goes
"""
VAGUE_WORDS = frozenset(_VAGUE.split())

# What a phrase passes over, or takes for "is": "the road appears to be quite wet" has "road is wet".
_PASSED_OVER = """
a an the this these those its their his her our your some other any also very quite rather still currently
relatively fairly mostly largely generally completely entirely extremely clearly visibly
predominantly somewhat
"""
PASSED_OVER = frozenset(_PASSED_OVER.split())
_LINKING_VERBS = (
    "is are was were be been being appear appears appeared seem seems looks remain remains to : ="
)
LINKING_VERBS = frozenset(_LINKING_VERBS.split())
DEFINITE = frozenset({"the", "this", "that", "these", "those"})

IRREGULAR_PLURALS = {
    "person": "people",
    "child": "children",
    "man": "men",
    "woman": "women",
    "policeman": "policemen",
    "goose": "geese",
    "wolf": "wolves",
    "leaf": "leaves",
    "calf": "calves",
}


def plural_of(word: str) -> str:
    if word in IRREGULAR_PLURALS:
        return IRREGULAR_PLURALS[word]
    if word.endswith(("s", "x", "z", "ch", "sh")):
        return f"{word}es"
    return f"{word[:-1]}ies" if word.endswith("y") and word[-2:-1] not in "aeiou" else f"{word}s"


def singulars_of(word: str) -> list[str]:
    """The words whose plural this may be. "buses" gives "buse" too, which no caption has."""
    candidates = [word[:-1], word[:-2], f"{word[:-3]}y", *IRREGULAR_PLURALS]
    return [each for each in candidates if len(each) > 1 and plural_of(each) == word]


@lru_cache(maxsize=1 << 17)
def role_of(word: str) -> int:
    role = _ROLES.get(word, 0)
    if word in _FILLER_WORDS:
        return role | FILLER
    is_word = any(map(str.isalpha, word)) and (len(word) > 1 or not word.isascii())
    if is_word and (not role & ~(ACTOR | ACTIVITY) or word in _ALSO_CONTENT):
        role |= CONTENT
        if word in _PLURALS or (word.endswith("s") and not word.endswith(("ss", "us", "is"))):
            role |= PLURAL
    return role or FILLER
