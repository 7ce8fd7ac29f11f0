import json

import pandas as pd
import pyarrow as pa
import pytest
from finding import PLANTED, f1, find_planted, find_road_works, read_captions, score_labels

import drivemosaic
from drivemosaic import InputError
from drivemosaic.clustering.tags import tag as tagging
from drivemosaic.clustering.tags.taxonomy import load_taxonomy
from drivemosaic.clustering.text.terms import find_terms, parse_captions

AFFIRMED = {
    "night": [
        "A night-time drive.",
        "A dark, empty road.",
        "The sky appears to be very dark.",
        "Lighting: dark",
    ],
    "rain": ["A downpour.", "No pedestrians, rain, parked cars", "Raindrops dot the windshield.", "RAINY"],
    "wet_road": ["No cars on the wet road.", "A rain-slicked street."],
    "pedestrian": [
        "There is a pedestrian crossing the road ahead.",
        "Pedestrians crossing at the lights.",
        "A pedestrian and a cyclist.",
        "The car is waiting for pedestrians.",
        "Watch for the pedestrian on the left.",
        "Pedestrians: two, not crossing",
        "Many peds",
        '{"pedestrians": 3, "cyclists": 0}',
    ],
    "cyclist": ["A person rides a bike in the bike lane.", "The cyclist signals a left turn."],
    "light_traffic": ["The traffic appears to be light.", "There is no traffic."],
    "red_light": ["The traffic light ahead is red.", "It is waiting at a red light."],
    "intersection": ["The ego turns left at a signalised junction.", "No pedestrians at the intersection."],
    "construction": ["Road works ahead.", "The lane is closed for roadwork.", "A sign warns of roadworks."],
    "highway": ["Under overcast skies on the motorway."],
    "bus": ["Two buses.", "A bus stops at the curb."],
    "snow": ["A picture of a snowy road.", "Possible delays, snow on the road."],
    "lead_vehicle": ["The ego has a vehicle about 12 m ahead."],
}
NOT_AFFIRMED = {
    "night": ["A dark sedan.", "A dark gray sky.", "It is not nighttime.", "<think>Night?</think> A street."],
    "day": ["The time of day cannot be seen.", '{"time_of_day": "night"}'],
    "rain": ["No signs of rain.", "A train on rough terrain.", "It is no longer raining.", "Potential rain."],
    "snow": ["The road is free of snow and ice.", "It is not driving on a snow-covered road.", "Snow: no"],
    "pedestrian": [
        "Watch for possible pedestrians.",
        "A pedestrian crossing and a pedestrian bridge.",
        "A crosswalk for pedestrians.",
        "No cars on the road or pedestrians on the sidewalk.",
        "**Pedestrians and cyclists:** There are no pedestrians or cyclists.",
        "Pedestrians: The sidewalks are empty.",
        "Pedestrians may step out.",
        "A person is riding a bicycle.",
        '```json\n{"pedestrians": []}\n```',
    ],
    "cyclist": [
        "A motorcyclist.",
        "A bike lane and a bicycle rack.",
        "Parked bicycles.",
        "Be prepared for pedestrians, dogs or cyclists.",
        "Pedestrians/cyclists: two pedestrians",
    ],
    "light_traffic": ["A traffic light.", "There are no traffic lights."],
    "animal": [
        "A deer crossing sign.",
        "A sign warns of deer.",
        "A hot dog stand.",
        "The road bears left.",
        "It does 5 m/s.",
    ],
    "emergency_vehicle": ["A police station.", "A fire hydrant.", "No emergency vehicles are present."],
    "tunnel": ["Trees create a tunnel-like effect.", "The car is not in a tunnel."],
    "fire": ["A fire truck."],
    "ice": ["A police office."],
    "bus": ["A bus stop."],
    "left_turn": ["A left-turn arrow.", "No left turn."],
}


def misread(cases, expected):
    pairs = [(name, caption) for name, captions in cases.items() for caption in captions]
    tags = drivemosaic.tag([caption for _, caption in pairs])
    return [pair for row, pair in enumerate(pairs) if tags.at[row, pair[0]] != expected]


def test_a_tag_is_true_where_the_caption_affirms_it():
    assert misread(AFFIRMED, True) == []


def test_negations_hedges_and_other_meanings_give_no_tag():
    assert misread(NOT_AFFIRMED, False) == []


@pytest.mark.parametrize("before", ["There are no cars or trucks. ", "a street with no visible pedestrians "])
def test_rare_events_are_found_after_other_text(before):
    assert (
        misread({name: [before + each for each in sentences] for name, sentences in PLANTED.items()}, True)
        == []
    )


def test_every_tag_is_given_by_its_own_name():
    assert misread({name: [name.replace("_", " ")] for name in load_taxonomy().tags}, True) == []


def test_batches_keep_the_order_and_the_columns(monkeypatch, caplog):
    monkeypatch.setattr(tagging, "_BYTES_PER_BATCH", 40)
    captions = ["Rain.", None, "A deer at night.", "No rain."] * 5
    clips = pd.DataFrame({"clip_id": list("abcdefghijklmnopqrst"), "caption": captions, "rain": "light"})
    tags = drivemosaic.tag(clips)
    assert list(tags)[:3] == ["clip_id", "caption", "original_rain"] and set(tags["original_rain"]) == {
        "light"
    }
    assert tags["rain"].tolist() == [True, False, False, False] * 5
    assert tags["animal"].tolist() == [False, False, True, False] * 5
    assert "5 clips whose caption is empty" in caplog.text
    pd.testing.assert_frame_equal(drivemosaic.tag(tags), tags)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("own.yaml", "farm:\n  tractor: [combine harvester]\nanimal:\n  phrases: emu\n  except: dog days\n"),
        (
            "own.json",
            json.dumps(
                {"tractor": ["combine harvester"], "animal": {"phrases": "emu", "except": "dog days"}}
            ),
        ),
        ("own.toml", 'tractor = "combine harvester"\n[animal]\nphrases = ["emu"]\nexcept = ["dog days"]\n'),
    ],
)
def test_a_taxonomy_adds_tags_and_phrases(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    captions = ["Tractors and emus.", "A combine-harvester and a dog.", "No tractor in the dog days."]
    tags = drivemosaic.tag(captions, taxonomy=tmp_path / name)
    assert tags["tractor"].tolist() == tags["animal"].tolist() == [True, True, False]
    assert "night" in tags and "tractor" not in drivemosaic.tag(captions)


def test_a_taxonomy_can_replace_the_built_in_one():
    tags = drivemosaic.tag(
        ["Rain.", "Watch for sleet.", "Sleet."], taxonomy={"replace": True, "wet": ["sleet"]}
    )
    assert list(tags) == ["clip_id", "caption", "wet"] and tags["wet"].tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "each tag's name and phrases"),
        ("- tractor", "each tag's name and phrases"),
        ("tractor: [a", "cannot be used"),
        ("tractor: {phrases: plough, exept: toy}", "'exept'"),
        ("rain: {synonym: sprinkle}", "'synonym'"),
        ("tractor: {synonym: plough}", "'synonym'"),
        ("caption: [text]", "cannot name a tag"),
        ("split: [fork in the road]", "cannot name a tag"),
        ("tractor: ['* plough']", "begin and end with a word"),
        ("tractor: ['plough*']", "must stand alone"),
        ("tractor: [{a: b}]", "where a phrase belongs"),
        ("replace: maybe", "true or false"),
        ("replace: true", "with none"),
    ],
)
def test_a_wrong_taxonomy_is_explained(tmp_path, text, message):
    (tmp_path / "own.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        drivemosaic.tag(["Rain."], taxonomy=tmp_path / "own.yaml")


def test_the_command_replaces_only_its_own_result(tmp_path, run):
    for name in ("captions.csv", "other.csv"):
        (tmp_path / name).write_text("clip_id,caption\na,Rain at night.\nb,No rain.\n")
    for _ in range(2):
        shown = run("tag", str(tmp_path / "captions.csv"), "-o", str(tmp_path / "tags.csv"))
    assert pd.read_csv(tmp_path / "tags.csv")["rain"].tolist() == [True, False]
    assert "rain 1" in shown.stdout
    for name in ("captions.csv", "other.csv"):
        run("tag", str(tmp_path / "captions.csv"), "-o", str(tmp_path / name), code=2)
        assert list(pd.read_csv(tmp_path / name)) == ["clip_id", "caption"]


@pytest.mark.parametrize(
    ("caption", "released"),
    [
        ("<think>Snow?</think> A tunnel.", "snow"),
        ('```json {"caption": "A tunnel."} ```', "json"),
        ("A tunnel. The time of day cannot be seen.", "no day"),
    ],
)
def test_only_the_scene_gives_terms_unless_read_verbatim(caption, released):
    assert find_terms(pa.array([caption, None]))[0] == ["tunnel"]
    assert released in find_terms(parse_captions(pa.array([caption]), verbatim=True))[0]


def test_real_captions(shared_data):
    captions = read_captions()
    scores = score_labels(captions)
    assert scores.query("captions >= 5")["f1"].min() >= 0.9 and len(scores) > 30
    assert find_planted(captions["caption"]).mean() >= 0.95
    for _, table in captions.query("source != 'nuscenes'").groupby("source"):
        is_night = table["time_of_day"].reset_index(drop=True) == "night"
        assert f1(drivemosaic.tag(table)["night"], is_night) >= 0.95
        assert min(find_road_works(table, 1)) >= 70


ORDINARY_WORDINGS = {
    "wet_road": ["A soaked carriageway.", "The blacktop is slick.", "Spray flies off the tyres."],
    "damaged_road": ["Crumbling tarmac.", "The avenue is badly cracked.", "It is potholed."],
    "unpaved": ["An unmade track.", "The roadway is unsealed."],
    "flood": ["Water covers the carriageway.", "It is under a foot of water."],
    "night": ["A dimly lit motorway."],
    "twilight": ["The sun has just set.", "The light is fading."],
    "rain": ["After a shower.", "It is spitting."],
    "urban": ["The high street."],
    "commercial": ["The high street.", "A gas station.", "A petrol station."],
    "residential": ["A subdivision.", "A cul-de-sac.", "A block of flats."],
    "rural": ["Open moorland.", "A barn."],
    "narrow_road": ["A single-track lane."],
    "speed_bump": ["A sleeping policeman."],
    "crosswalk": ["A toucan crossing."],
    "traffic_light": ["Temporary lights.", "The signals ahead turn green."],
    "heavy_traffic": ["Cars are nose to tail.", "Traffic is backed up."],
    "lead_vehicle": ["We are behind a slow lorry."],
    "right_turn": ["It hangs a right at the corner."],
    "lane_change": ["The car moves into the outside lane."],
    "cut_in": ["A sedan cuts us off."],
    "construction": ["A contraflow.", "The carriageway is being dug up."],
    "road_closure": ["The lane is coned off.", "The street has been cordoned off."],
    "accident": ["A van has hit a wall."],
    "broken_down_vehicle": ["A car with its bonnet up.", "Its hood is raised."],
}
LOOKALIKE_WORDINGS = {
    "wet_road": ["A sun-drenched street.", "A slick advertisement.", "The carriageway is not soaked."],
    "urban": ["High street lamps.", "A town house."],
    "flood": ["The street is awash with light."],
    "pedestrian": ["A sleeping policeman."],
    "emergency_vehicle": ["A sleeping policeman."],
    "truck": ["Semi-detached houses."],
    "red_light": ["The rear lights turn red."],
    "left_turn": ["The car takes the left lane."],
    "road_closure": ["A crane is cordoned off."],
}


def test_british_and_american_wordings_give_their_tags_and_lookalikes_do_not():
    assert misread(ORDINARY_WORDINGS, True) + misread(LOOKALIKE_WORDINGS, False) == []


def test_a_word_list_stands_for_each_of_its_words():
    taxonomy = {"word_lists": {"load": ["hay", "timber"]}, "laden": "$load trailer, full of $load"}
    tags = drivemosaic.tag(["A hay trailer.", "It is full of timber.", "A load trailer."], taxonomy=taxonomy)
    assert tags["laden"].tolist() == [True, True, False] and "word_lists" not in tags
    with pytest.raises(InputError, match=r"\$lode is not among"):
        drivemosaic.tag(["A road."], taxonomy=taxonomy | {"laden": "$lode trailer"})
    with pytest.raises(InputError, match="must give each list's name"):
        drivemosaic.tag(["A road."], taxonomy=taxonomy | {"word_lists": ["hay"]})
