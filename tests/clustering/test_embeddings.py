import numpy as np
import pandas as pd
import pytest
from made_up import captions
from sklearn.metrics import adjusted_rand_score

import drivemosaic as dm
from drivemosaic.clustering.text.embeddings import embed

SMALL_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DRIVEMOSAIC_CACHE", str(tmp_path / "cache"))


def test_mpnet_groups_paraphrases_and_embeds_each_caption_once(caplog):
    caplog.set_level("INFO", "drivemosaic")
    night = ["It is night.", "Darkness has fallen.", "A scene after dark.", "Midnight on the road."]
    rain = ["It is raining.", "A heavy downpour.", "Showers soak the street.", "Wet weather and drizzle."]
    table = pd.DataFrame({"clip_id": range(9), "caption": [*night, *rain, ""]})
    domains = dm.cluster(table, k=2, features="mpnet")
    assert adjusted_rand_score(domains.table["domain"][:8], [0] * 4 + [1] * 4) == 1
    assert len(set(domains.names)) == 2

    new = pd.DataFrame({"clip_id": ["a", "b"], "caption": ["A rainstorm.", night[0]]})
    assert dm.assign(domains, new).table["domain"].tolist() == domains.table["domain"][[4, 0]].tolist()
    assert [m.split(" with")[0] for m in caplog.messages if "Embedding" in m] == [
        "Embedding 8 captions",
        "Embedding 1 caption",
    ]


def test_the_end_of_a_long_caption_counts_and_a_loop_does_not():
    opening = " ".join(f"Car {number} is parked." for number in range(70))
    snow, desert = (
        "Deep snow and ice cover the pass in a blizzard.",
        "Hot sand dunes and cactus in the desert.",
    )
    vectors = embed([f"{opening} {snow}", f"{opening} {desert}", snow, desert, f"{snow} " * 200], SMALL_MODEL)
    assert (vectors[0] - vectors[1]) @ (vectors[2] - vectors[3]) > 0.02
    assert vectors[4] @ vectors[2] == pytest.approx(1, abs=1e-5)


def test_precomputed_embeddings_come_as_an_array_or_a_table(tmp_path):
    table = captions(each=20)
    table = pd.concat([table[:1], table], ignore_index=True).assign(side=lambda t: t["city"] == "boston")
    vectors = np.random.default_rng(0).normal(0, 0.05, (81, 8)) + np.eye(8)[table["side"].astype(int)]
    np.save(tmp_path / "e.npy", vectors)
    by_id = pd.DataFrame({"clip_id": table["clip_id"], "embedding": list(vectors)})[::-1]
    frame = pd.DataFrame(vectors)
    for given in (tmp_path / "e.npy", by_id, vectors.tolist(), frame, frame.set_axis(table["clip_id"])[::-1]):
        domains = dm.cluster(table, k=2, embeddings=given)
        assert adjusted_rand_score(domains.table["side"], domains.table["domain"]) == 1
    assert dm.assign(domains, table, embeddings=vectors).table["domain"].equals(domains.table["domain"])
    with pytest.raises(dm.InputError, match="Give `embeddings=`"):
        dm.assign(domains, table)
    with pytest.raises(dm.InputError, match="each of the 81 captions"):
        dm.cluster(table, embeddings=vectors[1:])
    with pytest.raises(dm.InputError, match="equally long lists"):
        dm.cluster(table, embeddings=[[1.0], *vectors[1:].tolist()])
