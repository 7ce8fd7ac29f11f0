import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivemosaic.clustering.text.terms import find_terms


def terms_of(*captions, bigrams=False):
    terms, has = find_terms(pa.array(captions, pa.large_string()), bigrams)
    return [{terms[column] for column in has[[row]].indices} for row in range(len(captions))]


@pytest.mark.parametrize(
    "caption",
    [
        "There are no pedestrians.",
        "there are no visible vehicles or other pedestrians in the immediate vicinity trees line the road",
        "No cars, cyclists, or pedestrians are visible.",
        "no cars cyclists or pedestrians are visible the sky is clear",
        "Neither cars nor pedestrians are here.",
        "A street without any pedestrians.",
        "The road is devoid of vehicles and pedestrians.",
        "The crossing is clear of pedestrians.",
        "Note the absence of pedestrians.",
        "The scene lacks pedestrians.",
        "No signs of pedestrians.",
        "There aren’t any pedestrians.",  # noqa: RUF001
        "There do not appear to be any pedestrians.",
        "The image does not show pedestrians.",
        "Pedestrians are not immediately visible.",
        "vehicles are allowed to proceed pedestrians are not present",
        "Pedestrians and cyclists are absent.",
        "Pedestrians, cyclists, and buses aren't in sight.",
        "Pedestrians on the sidewalk cannot be seen.",
        "Pedestrians are nowhere to be seen.",
        "Pedestrians do not appear in the image.",
        "Pedestrians are notably absent from the sidewalk.",
        "Pedestrians are not in the scene.",
        "Pedestrians in the image are absent.",
        "There are no cyclists and pedestrians.",
        "No vehicles and pedestrians are visible.",
        "No other road users, such as pedestrians or cyclists, are visible.",
        "It does not appear that there are any pedestrians.",
        "There are no cars, nor are there any pedestrians.",
        "**Pedestrians:**\n- None",
        "Pedestrians:\n* No pedestrians",
        "Pedestrians: There are none.",
        '{"pedestrians": [], "cars": 2}',
        '{"pedestrians_present": false}',
        "**Pedestrians:** None\nWeather: rain",
        "Pedestrians: No pedestrians are visible",
        '{"pedestrians": false, "rain": true}',
    ],
)
def test_a_negated_thing_is_not_a_present_one(caption):
    (terms,) = terms_of(caption)
    assert "no pedestrians" in terms and "pedestrians" not in terms


@pytest.mark.parametrize(
    "caption",
    [
        "Pedestrians are visible.",
        "No cars. Pedestrians cross.",
        "There are no cars, and pedestrians are crossing.",
        "There are no cars but pedestrians cross.",
        "no vehicles are visible pedestrians walk on the sidewalk",
        "night, no traffic, pedestrians, wet road",
        "The road is free of traffic and pedestrians cross the street.",
        "A street with pedestrians and cars are not visible",
        "Pedestrians wait, cyclists are absent.",
        "Pedestrians are not crossing.",
        "Not only pedestrians but also cyclists.",
        "Cyclists: none\nPedestrians: two",
        "There are no cars and pedestrians are visible.",
        "No cars and many pedestrians.",
        "- pedestrians\n- no cars",
        "Pedestrians are not in the crosswalk.",
        "A clear sky above pedestrians.",
    ],
)
def test_a_negation_ends_where_its_phrase_does(caption):
    (terms,) = terms_of(caption)
    assert "pedestrians" in terms and "no pedestrians" not in terms


@pytest.mark.parametrize(
    "caption", ["No pedestrian traffic.", "Not one pedestrian.", "Pedestrian activity is absent."]
)
def test_the_actor_is_negated_and_not_its_activity(caption):
    assert terms_of(caption) == [{"no pedestrian"}]


def test_phrases_and_qualities_keep_their_negation():
    (terms,) = terms_of("The image shows no traffic lights, and it isn't raining.", bigrams=True)
    assert terms == {"no lights", "no traffic lights", "not raining"}


WORDS = "no not cars or and , : are absent of devoid the visible wet none"
CAPTIONS = st.lists(st.sampled_from(WORDS.split()))


@given(st.lists(CAPTIONS.map(" ".join) | st.text() | st.none(), min_size=1, max_size=5))
def test_a_caption_is_read_the_same_whatever_its_neighbours(captions):
    assert terms_of(*captions, bigrams=True) == [terms_of(caption, bigrams=True)[0] for caption in captions]
