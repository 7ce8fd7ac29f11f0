"""A comparison that is trained here: its splits, partitions and base planners, and a contest a seed."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...common.errors import InputError, counted, some_of
from ...common.files import StrPath
from ...common.keys import PLANNER_CODE, result_key
from ...drives.clips import clips as list_clips
from ...drives.domain_table import DomainsSource, read_domain_table
from ...drives.openscene.root import is_openscene_root
from ...sandbox.generate import MANIFEST as SANDBOX_MANIFEST
from ...selection.evaluation.results import RANDOM, WHOLE_POOL
from ...selection.select import METHODS, check_request
from ...tables.io import TableSource, write_table
from ...tables.rows import among
from ...training.data.cache import Cache
from ...training.train import train
from ..splits import comparison_splits
from ..stages import Progress
from ..trainers.hydra import FineTuner, whereabouts
from ..trainers.trials import worker_processes
from .seed_run import ABLATIONS, Contest, Entrant, entrants_of

logger = logging.getLogger(__name__)

CONTESTANTS = (*METHODS, *ABLATIONS, WHOLE_POOL)
_BUDGET_SHARES, _SEEDS, _PILOT_SHARES = (1 / 64, 1 / 32, 1 / 16), (0, 1, 2), (0.4, 1)


class Tournament:
    def __init__(
        self,
        drives: Path,
        folder: Path,
        domains: Sequence[DomainsSource] | Mapping[str, DomainsSource] | None,
        splits: TableSource | None,
        planner: StrPath | None,
        options: Mapping[str, Any],
    ) -> None:
        if not is_openscene_root(drives):
            raise InputError(f"{drives} is not an OpenScene root, which training needs. See `results=`.")
        self._drives, self._folder, self._planner = drives, folder, planner
        self._options = {"cache": folder / "cache", **options}
        clips = list_clips(drives, **{name: options.get(name) for name in ("data_split", "scene_filter")})
        self._splits = comparison_splits(clips, splits, folder)
        clips = clips.drop(columns="split", errors="ignore")
        pool = clips[among(clips["clip_id"], self._splits["clip_id"][self._splits["split"] == "pool"])]
        own = [folder / "domains"] if (folder / "domains").is_dir() else []
        self._partitions = _partitions(pool, [*own, "city"] if domains is None else domains)

    def play(
        self,
        methods: Sequence[str] | None,
        budgets: Sequence[int] | None,
        seeds: Sequence[int] | None,
        sizes: Sequence[int] | None,
        jobs: int,
        progress: Progress,
    ) -> tuple[pd.DataFrame, dict[str, Any]]:
        """The results table, and what the report shows beside it."""
        pool = next(iter(self._partitions.values())).drop(columns="domain")
        budgets = sorted({*(budgets or (max(2, round(share * len(pool))) for share in _BUDGET_SHARES))})
        seeds = list(dict.fromkeys(seeds or _SEEDS))
        sizes = sizes or [max(least, round(s * budgets[0])) for least, s in enumerate(_PILOT_SHARES, 1)]
        _check_design(methods or (), budgets, seeds, sizes, len(pool), jobs)
        entrants = entrants_of(
            list(dict.fromkeys([*(methods or CONTESTANTS), RANDOM])), list(self._partitions)
        )
        details: dict[str, Any] = {"simulated": (self._drives / SANDBOX_MANIFEST).exists()}
        parts = []
        with worker_processes(jobs) as workers:
            logger.info("Training the base planners, and scoring the pool with them.")
            bases = list((workers.map if workers else map)(self._base, seeds[:1] if self._planner else seeds))
            for seed, (tuner, scores) in zip(seeds, bases * len(seeds), strict=False):
                contest = Contest(
                    tuner, scores, self._partitions, seed, self._seed_folder(seed), workers, progress
                )
                pilots, added = contest.pilots(entrants, sizes), {(Entrant("base", ""), 0): pool[:0]}
                for entrant in entrants:
                    if entrant.method == WHOLE_POOL:
                        added[entrant, len(pool)] = pool
                        continue
                    own = [budgets[len(budgets) // 2]] if entrant.method in ABLATIONS else budgets
                    selection = contest.selection(entrant, own[-1], pilots.get(entrant))
                    added |= {(entrant, budget): selection.table[:budget] for budget in own}
                    if entrant.method == "default" and "selection" not in details:
                        details["selection"] = selection.to_dict()
                table = contest.results(added)
                costs = {entrant: own.table["clips"].sum() for entrant, own in pilots.items()}
                names = zip(table["method"], table["domains"], strict=True)
                parts.append(table.assign(pilot_clips=[costs.get(Entrant(*name), 0) for name in names]))
        return pd.concat(parts, ignore_index=True), details

    def _seed_folder(self, seed: int) -> Path:
        return self._folder / f"seed-{seed}"

    def _base(self, seed: int) -> tuple[FineTuner, Path]:
        """This seed's base planner, and its scores on the base set and the pool."""
        where, folder = whereabouts(self._options), self._seed_folder(seed) / "base-planner"
        base = self._planner or train(self._drives, self._splits, folder, seed=seed, **where)
        tuner = FineTuner(self._drives, self._splits, Path(base), self._options)
        clips = tuner.clips_of("base", "pool")
        name = result_key(PLANNER_CODE, tuner.base.weights_digest, tuner.contents(clips))
        scores = Cache(where["cache"]).folder / "scores" / f"{name}.parquet"
        if not scores.exists():
            write_table(tuner.score(tuner.base.folder, clips), scores)
        return tuner, scores


def _check_design(
    methods: Sequence[str], budgets: list[int], seeds: list[int], sizes: Sequence[int], pool: int, jobs: int
) -> None:
    if unknown := [method for method in methods if method not in CONTESTANTS]:
        raise InputError(f"There is no method {some_of(unknown)}. Choose from {', '.join(CONTESTANTS)}.")
    for budget in budgets:
        check_request(budget)
    if budgets[-1] > pool:
        raise InputError(
            f"The budget of {budgets[-1]:,} is above the pool's {counted(pool, 'clip')}. Lower it."
        )
    if min(seeds) < 0 or min(*sizes, jobs) < 1 or len(set(sizes)) < 2:
        raise InputError("Give seeds of 0 or more, at least one job, and two pilot sizes of 1 or more.")


def _partitions(
    pool: pd.DataFrame, given: Sequence[DomainsSource] | Mapping[str, DomainsSource]
) -> dict[str, pd.DataFrame]:
    """The pool under each partition. A clip that one lacks is left out of all, so that they compare."""
    tables = {
        name: pool.assign(domain=pool[source].astype("str"))
        if isinstance(source, str) and source in pool and not Path(source).exists()
        else pool.merge(read_domain_table(source).filter(["clip_id", "domain"]), "left")
        for name, source in _named(given).items()
    }
    placed = np.all([table["domain"].notna() for table in tables.values()], axis=0)
    if not placed.any():
        raise InputError("No pool clip has a domain in every partition. Cluster the clips of these drives.")
    if not placed.all():
        logger.warning(f"Left out {counted(int((~placed).sum()), 'pool clip')} without a domain.")
    return {name: table[placed] for name, table in tables.items()}


def _named(given: Sequence[DomainsSource] | Mapping[str, DomainsSource]) -> Mapping[str, DomainsSource]:
    if isinstance(given, Mapping):
        return given
    listed: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    names = [os.fspath(each) if isinstance(each, str | os.PathLike) else "domains" for each in listed]
    short = [Path(name).name for name in names]
    named = dict(zip(short if len(set(short)) == len(short) else names, listed, strict=True))
    if not 0 < len(named) == len(listed):
        raise InputError("Give at least one partition, and each once. A dict can name them.")
    return named
