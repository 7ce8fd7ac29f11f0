"""An invented fleet and a stand-in for training, so that the notebooks run without data or a GPU.

Captions come from templates and scores from a formula. Neither says anything about real driving.
"""

import numpy as np
import pandas as pd

# A scene's phrases, and how many points it costs a planner that has never seen it.
_SCENES = {
    "highway": ("a multi-lane highway|steel guardrails|trucks overtaking|an overhead gantry|an exit ramp", 6),
    "junction": ("a busy intersection|red traffic lights|pedestrians crossing|tall offices|a city bus", 18),
    "suburb": ("a quiet residential street|parked cars|hedges and lawns|driveways|a speed bump", 8),
    "night": (
        "a dark road at night|glowing streetlights|oncoming headlights|neon shopfronts|deep shadows",
        30,
    ),
    "rain": ("a wet road in the rain|large puddles|wipers moving|an overcast sky|spray from tyres", 24),
    "roadworks": ("a construction site|orange cones|workers in vests|a closed lane|an excavator", 36),
}
_ASIDES = ("A van is ahead.", "A cyclist passes.", "No pedestrians are visible.", "Traffic is light.", "")
_ODDITIES = ("A herd of cows blocks the street.", "The lens is covered in mud.", "Boarding a ferry at night.")
# A city's share of the drives, its mix of the scenes above, and its own cost in points.
_CITIES = {
    "Dunes": (0.5, (58, 16, 14, 9, 1, 2), 4),
    "Harbour": (0.25, (12, 42, 18, 10, 10, 8), 8),
    "Hills": (0.15, (20, 10, 46, 8, 10, 6), 10),
    "Tropics": (0.1, (12, 24, 10, 18, 30, 6), 20),
}
_CLIPS_A_DRIVE, _CLIPS_TO_LEARN, _TRAINING_NOISE = 10, 150, 0.05


class MadeUpFleet:
    def __init__(self, drives: int = 600) -> None:
        random, rows = np.random.default_rng(0), []
        for drive in range(drives):
            city = str(random.choice(list(_CITIES), p=[share for share, _, _ in _CITIES.values()]))
            scenes = random.choice(list(_SCENES), _CLIPS_A_DRIVE, p=np.array(_CITIES[city][1]) / 100)
            for number, scene in enumerate(scenes.tolist()):
                setting, *details = _SCENES[scene][0].split("|")
                seen = " and ".join(random.choice(details, 2, replace=False))
                caption = f"The video shows {setting}, with {seen}. {random.choice(_ASIDES)}".strip()
                rows.append((f"drive{drive}-{number}", f"drive{drive}", city, caption, scene))
        self._truth = pd.DataFrame(rows, columns=["clip_id", "drive_id", "city", "caption", "scene"])
        self._truth.loc[random.choice(len(rows), len(_ODDITIES), replace=False), "caption"] = _ODDITIES
        self.captions = self._truth.drop(columns="scene")

    def train_and_score(self, training: pd.DataFrame, judged: pd.DataFrame, seed: int) -> float:
        """A score out of 100. The costs of a clip's scene and city fade as more such clips are trained on."""
        is_trained, is_judged = (
            self._truth["clip_id"].isin(clips["clip_id"].tolist()) for clips in (training, judged)
        )
        score = 100.0
        for column, kinds in (("scene", _SCENES), ("city", _CITIES)):
            for name, (*_, cost) in kinds.items():
                alike = self._truth[column] == name
                unlearnt = np.exp(-(alike & is_trained).sum() / _CLIPS_TO_LEARN)
                score -= cost * unlearnt * alike[is_judged].mean()
        luck = np.random.default_rng([seed, *np.flatnonzero(is_trained).tolist()])
        return score + luck.normal(0, _TRAINING_NOISE)
