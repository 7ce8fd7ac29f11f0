"""Seeded pools whose true gains are known, with the noisy pilots that a team would see."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

import drivemosaic as dm

SIZES = (100, 250)
FAMILIES = {
    "exponential": lambda n, scale, power: -np.expm1(-n / scale),
    "hyperbolic": lambda n, scale, power: n / (n + 0.7 * scale),
    "stretched": lambda n, scale, power: -np.expm1(-((n / scale) ** (0.4 + power))),
    "falling error": lambda n, scale, power: 1.3 * (1 - (1 + 3 * n / scale) ** -power),
    "power law": lambda n, scale, power: (n / (2000 + 2 * scale)) ** power,
}
OVERLAPS = ("none", "spill-over", "ceiling", "discount")


@dataclass
class Pool:
    family: str
    overlap: str
    strength: float
    noise: float
    budget: int
    available: np.ndarray
    amplitude: np.ndarray
    scale: np.ndarray
    power: np.ndarray
    forms: list[str]

    @classmethod
    def draw(cls, random: np.random.Generator) -> Self:
        domains = random.integers(4, 9)
        family = random.choice([*FAMILIES, "exponential", "mixed"])
        alike = random.random() < 0.5
        amplitude = random.uniform(1, 4, domains) if alike else random.lognormal(0.7, 0.7, domains)
        amplitude *= random.choice([1, 0, -0.4], domains, p=[0.8, 0.1, 0.1])
        amplitude[0] = abs(amplitude[0]) or 2
        return cls(
            family,
            random.choice(OVERLAPS),
            random.uniform(0.2, 1),
            random.uniform(0.15, 0.6),
            int(random.choice([500, 1000, 2000, 4000])),
            random.integers(1500, 8000, domains),
            amplitude,
            np.exp(random.uniform(np.log(80), np.log(2500), domains)),
            random.uniform(0.25, 0.75, domains),
            list(random.choice(list(FAMILIES), domains)) if family == "mixed" else [family] * domains,
        )

    @property
    def names(self) -> list[str]:
        return [f"domain{number}" for number in range(len(self.amplitude))]

    def solo(self, clips: np.ndarray) -> np.ndarray:
        curves = [
            FAMILIES[form](clips[..., d], self.scale[d], self.power[d]) for d, form in enumerate(self.forms)
        ]
        return self.amplitude * np.stack(curves, axis=-1)

    def gain(self, clips: np.ndarray) -> np.ndarray:
        """The truth, for clips of each domain along the last axis."""
        clips = np.asarray(clips, float)
        if self.overlap == "spill-over":
            seen = clips + 0.25 * self.strength * (clips.sum(axis=-1, keepdims=True) - clips)
            return (self.solo(seen) * clips / np.maximum(seen, 1e-9)).sum(axis=-1)
        gains = self.solo(clips)
        total = gains.sum(axis=-1)
        if self.overlap == "ceiling":
            ceiling = self.amplitude.clip(0).sum() / self.strength
            return -ceiling * np.expm1(-total / ceiling)
        if self.overlap == "discount":
            return total - 0.4 * self.strength * (gains.clip(0).sum(axis=-1) - gains.clip(0).max(axis=-1))
        return total

    def best_gain(self) -> float:
        """Greedy on the truth in hundredths of the budget, then moves between domains while they help."""
        steps = np.eye(len(self.amplitude)) * self.budget / 100

        def best_of(options: np.ndarray) -> np.ndarray:
            options = options[((options >= -1e-6) & (options <= self.available)).all(axis=1)].clip(0)
            return options[self.gain(options).argmax()]

        clips = np.zeros(len(steps))
        for _ in range(100):
            clips = best_of(clips + steps)
        moves = np.concatenate(
            [size * (steps[:, None] - steps).reshape(-1, len(steps)) for size in (1, 5, 20)]
        )
        for _ in range(30):
            clips = best_of(clips + moves)
        return float(self.gain(clips))

    def pilots(self, random: np.random.Generator, seeds: int = 1, mixed: bool = False) -> pd.DataFrame:
        alone = np.eye(len(self.amplitude), dtype=int)
        designs = [0 * alone[0], *(size * row for row in alone for size in SIZES)]
        rows = []
        for number, clips in enumerate(designs + [max(SIZES) * alone.sum(axis=0)] * mixed):
            for seed in range(seeds):
                score = 84 + self.gain(clips) + random.normal(0, self.noise)
                added = [(name, size) for name, size in zip(self.names, clips, strict=True) if size]
                rows += [(f"{number}-{seed}", *each, seed, score) for each in added or [("base", 0)]]
        return pd.DataFrame(rows, columns=["run", "domain", "clips", "seed", "score"])


def trial(study: int, number: int) -> dict[str, object]:
    """One pool, with both methods on the same pilots: the share of the best gain lost, and the forecast."""
    random = np.random.default_rng([study, number])
    pool, seeds, mixed = Pool.draw(random), (1, 1, 3)[number % 3], number % 2 == 1
    pilots, best = pool.pilots(random, seeds, mixed), pool.best_gain()
    # No domain can give more than the budget, and a shorter table is quicker.
    names = np.repeat(pool.names, np.minimum(pool.available, pool.budget))
    clips = pd.DataFrame({"clip_id": np.arange(len(names)).astype(str), "domain": names})
    row = {"family": pool.family, "overlap": pool.overlap, "seeds": seeds, "mixed pilot": mixed}
    row["noise"] = "0.15 to 0.375" if pool.noise < 0.375 else "0.375 to 0.6"
    for method in ("default", "paper"):
        selection = dm.select(clips, pool.budget, pilots=pilots, method=method)
        truth, forecast = float(pool.gain(np.array(list(selection.allocation.values())))), selection.gain
        row[f"{method} loses"] = 1 - truth / best
        row[f"{method} covers"] = forecast.low <= truth <= forecast.high
        row[f"{method} overshoots"] = (forecast.mean - truth) / best
    return row | {
        "even split loses": 1 - pool.gain(np.full(len(pool.names), pool.budget / len(pool.names))) / best
    }
