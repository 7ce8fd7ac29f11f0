"""How well a sandbox is driven by its own driver and by two blind planners, as docs/sandbox.md quotes it.

python benchmarks/sandbox_scores.py sim
"""

import sys
from collections.abc import Iterable

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor

from drivemosaic.drives.base import Log
from drivemosaic.drives.openscene.dataset import OpenScene
from drivemosaic.scoring.rules.comfort import extended_comfort
from drivemosaic.scoring.scorer import SceneScorer
from drivemosaic.tables.epdms import EXTENDED_COMFORT, epdms


def unfiltered_scores(dataset: OpenScene, logs: Iterable[Log], stride: int) -> pd.DataFrame:
    """EPDMS without the human filter at every `stride`-th frame, of three planners.

    `blind` sees its own speed, acceleration and command, and copies the most alike frames of other drives.
    """
    scenes = [dataset.scene_at(log, index) for log in logs for index in log.scorable]
    status = np.array([[*scene.current.dynamics, *3 * scene.current.driving_command] for scene in scenes])
    logged = np.array([scene.human_plan for scene in scenes])
    blind = cross_val_predict(
        KNeighborsRegressor(20),
        status,
        logged.reshape(len(scenes), -1),
        groups=[scene.log_name for scene in scenes],
        cv=GroupKFold(5),
    )
    steady = status[:, 0, None, None] * np.arange(0.5, 4.5, 0.5)[:, None] * [1, 0, 0]
    plans = np.stack([logged, steady, blind.reshape(logged.shape)], axis=1)
    rows = []
    for number, scene in enumerate(scenes):
        frame = scene.current.record["frame_idx"]
        if frame % stride != 4:
            continue
        before, now = SceneScorer(scenes[number - 1]), SceneScorer(scene)
        scores = now.score(plans[number], human_filter=False)
        pairs = zip(plans[number - 1], plans[number], strict=True)
        scores[EXTENDED_COMFORT] = np.array(
            [extended_comfort(before.simulate(old)[0], now.simulate(new)[0]) for old, new in pairs]
        )
        rows.append([scene.log_name, *epdms(scores)])
    return pd.DataFrame(rows, columns=["drive_id", "logged", "constant_velocity", "blind"])


if __name__ == "__main__":
    dataset, conditions = OpenScene(sys.argv[1]), pd.read_csv(f"{sys.argv[1]}/conditions.csv")
    table = unfiltered_scores(dataset, dataset.logs(), stride=8)
    table = table.merge(conditions.drop_duplicates("drive_id"), on="drive_id").assign(all="all")
    for column in ("all", "city", "road", "light", "weather", "event"):
        groups = table.groupby(column)
        print(groups.mean(numeric_only=True).round(3).assign(scenes=groups.size()), end="\n\n")
