"""Two cheap tasks in which the hardest clips may be unpredictable or mislabelled, as `Trainer`s."""

from pathlib import Path

import numpy as np
import pandas as pd

import drivemosaic as dm

_PAST, _FUTURE = 4, 6  # steps of 0.5 s
_FEATURES = 128


class _Ridge(dm.Trainer):
    """Ridge regression on random ReLU features. Fine-tuning fits it again, with the seed's own features."""

    lower_is_better: bool
    penalty: float

    def __init__(
        self, clips: pd.DataFrame, inputs: np.ndarray, targets: np.ndarray, owner: np.ndarray
    ) -> None:
        """`inputs` and `targets` have a row a sample, whose clip is the row `owner` of `clips`."""
        self.clips, self.inputs, self.targets = clips, inputs, targets
        self.clip_ids = pd.Series(clips["clip_id"].to_numpy()[owner])

    def measure(self, predicted: np.ndarray, targets: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def train(self, clips: pd.DataFrame, seed: int, output: Path) -> None:
        rows = self.clip_ids.isin(clips["clip_id"]).to_numpy()
        features = self._features(rows, seed)
        gram = features.T @ features + self.penalty * np.eye(features.shape[1])
        np.savez(
            output / "model.npz", weights=np.linalg.solve(gram, features.T @ self.targets[rows]), seed=seed
        )

    def fine_tune(self, base: Path, clips: pd.DataFrame, seed: int, output: Path) -> None:
        self.train(clips, seed, output)

    def evaluate(self, planner: Path, clips: pd.DataFrame) -> pd.Series:
        model, rows = np.load(planner / "model.npz"), self.clip_ids.isin(clips["clip_id"]).to_numpy()
        scores = self.measure(self._features(rows, int(model["seed"])) @ model["weights"], self.targets[rows])
        return pd.Series(scores).groupby(self.clip_ids[rows].to_numpy()).mean()

    def _features(self, rows: np.ndarray, seed: int) -> np.ndarray:
        inputs = np.column_stack([self.inputs[rows], np.ones(rows.sum())])
        axes = np.random.default_rng(seed).standard_normal((inputs.shape[1], _FEATURES))
        return np.hstack([inputs, np.maximum(inputs @ axes, 0) / np.sqrt(_FEATURES)])


class Forecasting(_Ridge):
    """The mean error in metres of a 3 s forecast of the ego's path, from its last 2 s, on nuScenes."""

    lower_is_better, penalty = True, 0.1

    def __init__(self, folder: Path) -> None:
        scenes = pd.read_csv(folder / "scenes.csv")
        tracks = pd.read_parquet(folder / "positions.parquet").groupby("scene")
        windows = [_windows(tracks.get_group(name)) for name in scenes["scene"]]
        owner = np.repeat(np.arange(len(scenes)), [len(own) for own in windows])
        paths = np.concatenate(windows)
        steps = np.diff(paths[:, : _PAST + 1])
        clips = pd.DataFrame({"clip_id": scenes["scene"], "caption": scenes["description"]})
        clips = dm.cluster(clips.assign(drive_id=clips["clip_id"]), k=6).table
        inputs = np.column_stack([steps[:, -1].real / 4, np.diff(steps).real, np.diff(steps).imag])
        super().__init__(clips, inputs, np.ascontiguousarray(paths[:, _PAST + 1 :]).view(float), owner)

    def measure(self, predicted: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.abs((predicted - targets).view(complex)).mean(axis=1)


def _windows(track: pd.DataFrame) -> np.ndarray:
    """Each past and future as complex positions, from the present one and along the last step."""
    seconds = (track["timestamp_us"] - track["timestamp_us"].min()).to_numpy() / 1e6
    places = np.interp(np.arange(0, seconds[-1], 0.5), seconds, track["x"] + 1j * track["y"])
    windows = np.lib.stride_tricks.sliding_window_view(places, _PAST + 1 + _FUTURE)
    windows = windows - windows[:, _PAST, None]
    return windows * np.exp(-1j * np.angle(-windows[:, _PAST - 1, None]))


class Classification(_Ridge):
    """Generated clips of six domains, one sample each. The share `wrong` of all labels is replaced by others.

    The score is the softmax probability of the given label, so that it also says which clips are hard.
    """

    lower_is_better, penalty = False, 1.0

    def __init__(self, wrong: float, seed: int = 0, clips: int = 4000, classes: int = 5) -> None:
        random = np.random.default_rng(seed)
        centres = random.standard_normal((60, 12))
        kind = random.choice(len(centres), clips, p=random.dirichlet(np.ones(len(centres))))
        inputs = (centres[kind] + 0.6 * random.standard_normal((clips, centres.shape[1]))) / 2
        shift = np.where(random.random(clips) < wrong, random.integers(1, classes, clips), 0)
        ids = pd.Series(np.arange(clips)).map("clip{}".format)
        table = pd.DataFrame({"clip_id": ids, "drive_id": ids, "domain": [f"domain{k % 6}" for k in kind]})
        super().__init__(table, inputs, np.eye(classes)[(kind + shift) % classes], np.arange(clips))

    def measure(self, predicted: np.ndarray, targets: np.ndarray) -> np.ndarray:
        odds = np.exp(20 * predicted)
        return (odds * targets).sum(axis=1) / odds.sum(axis=1)
