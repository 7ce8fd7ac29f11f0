"""Plan pilots, run them when there is a trainer, and collect their results."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ..common.errors import InputError
from ..common.files import StrPath
from ..common.keys import code_digest, without_defaults
from ..common.store import lock_folder, write_manifest
from ..drives.dataset import Dataset, open_dataset
from ..drives.domain_table import read_domain_table
from ..drives.footage.ids import adopt_ids
from ..drives.held_out import stated_splits
from ..drives.splits import read_splits, splits_of
from ..selection.advice import advise
from ..selection.methods.method import Method
from ..selection.pilots.folder import PILOTS_TABLE, Pilots
from ..selection.pilots.plan import plan_pilots, unstarted_domain_pilots
from ..selection.pilots.results import RESULT
from ..selection.pool import Exclusions
from ..tables.io import TableSource, describe, write_table
from ..tables.rows import is_in, numbers
from .clips import DATASET_OPTIONS, draw_splits
from .controls import Stage, list_runs, run_controls_first
from .folders import FORMAT, SPLITS_TABLE, read_record
from .trainers.base import Trainer
from .trainers.config import TrainerConfig
from .trainers.trials import OnProgress, Setup, Trial
from .trainers.workers import Workers, on_first_rank

logger = logging.getLogger(__name__)

_TRAINER_MANIFEST, _STEPS = "trainer.json", "default steps"


@on_first_rank()
def pilot(
    domains: TableSource,
    output: StrPath | None = None,
    *,
    scores: TableSource | None = None,
    method: str | Method | None = None,
    ranking: str | None = None,
    budget: int | None = None,
    sizes: Sequence[int] | int | None = None,
    seeds: Sequence[int] | int | None = None,
    splits: TableSource | None = None,
    exclude: Exclusions = (),
    id_column: str = "clip_id",
    score_column: str = "score",
    lower_is_better: bool = False,
    command: str | None = None,
    trainer: Trainer | Callable[..., Any] | None = None,
    jobs: int | None = None,
    ray: bool = False,
    resubmit: bool = False,
    drives: Dataset | StrPath | None = None,
    planner: StrPath | None = None,
    training: Mapping[str, Any] | None = None,
    on_progress: OnProgress = None,
) -> Pilots:
    """Plan small trainings that test the rankings and measure each domain, and run them if given a trainer.

    Each seed has a base pilot, a control for each ranking, and a pilot for each domain and size. The sizes
    follow the pool, and the `budget` that you mean to select if you give it. The `method` "paper" has no
    controls. Where `output` already holds pilots, they are kept, results that have arrived are collected, and
    new sizes or seeds are added.

    A trainer runs the controls first, and the domains' pilots then take the ranking that won, unless
    `ranking` forces one. Without a trainer they are ranked as `select` would without pilots.

    Pilots without a score are then run, if there is a trainer. `command` is your own, with
    `{clips}`, `{seed}` and `{out}` filled in. One that exits with 0 and leaves no result is pending, and runs
    again only with `resubmit`. `trainer` is a function such as `f(clips, seed)`, or a `Trainer`. `drives`
    instead fine-tunes the Hydra-MDP `planner` with `train`'s `training` options, and scores it on the
    validation split. The result's `failed` gives the reason for each failure.

    `jobs` pilots run at a time: by default one on each GPU or core for Hydra-MDP, and one in all for your own
    trainer. `ray` spreads them over a Ray cluster.
    """
    config = TrainerConfig.from_arguments(locals())
    if config.has_own_trainer and drives is not None:
        raise InputError("`drives=` trains Hydra-MDP, and you gave a trainer of your own too. Keep one.")
    if drives is None and (training or (planner and not config.has_own_trainer)):
        raise InputError(f"`{next(iter(training or ['planner']))}=` needs `drives=`. Add it.")
    config.check_planner(planner)
    options = dict(training or {})
    narrowing = [options.pop(name, None) for name in DATASET_OPTIONS]
    chosen = config.choose_trainer(None if drives is None else open_dataset(drives, *narrowing), options)
    if chosen and output is None:
        raise InputError("Running pilots needs a folder for their results. Give `output`.")
    folder = Path(output or "")
    with nullcontext() if output is None else lock_folder(folder):
        if chosen and chosen.splits_used and splits is None:
            splits = _default_splits(read_domain_table(domains, id_column), chosen, folder / SPLITS_TABLE)
        design = {"scores": scores, "method": method, "budget": budget, "sizes": sizes, "seeds": seeds}
        clips_of = {"splits": splits, "exclude": exclude, "id_column": id_column}
        plan = partial(plan_pilots, domains, output, **clips_of, **design, **config.scoring)
        pilots = plan(ranking=ranking)
        if not chosen:
            return replace(pilots, advice=advise(pilots, budget))
        clips = _read_sets(splits, domains if config.has_own_trainer else None, chosen, id_column)
        setup = Setup(clips, folder, pilots.rule.score_column)
        # Finished pilots were measured against this very planner, so it is never trained again under them.
        keep = bool(pilots.table["score"].notna().any())
        if drives is not None and not (planner or keep):
            logger.info("No `planner=`, so the base planner is trained on the base set first.")
        with config.start_workers(folder) as workers:
            arguments = chosen.workload(setup), setup, 0, folder / "base-planner", keep
            setup = replace(
                setup, base=Path(planner) if planner else workers.call(chosen.train_base, *arguments)
            )
            most_added = max([budget or 0, *map(len, pilots.clip_lists.values())])
            setup = replace(setup, steps=chosen.count_steps(setup, most_added))
            if keep:
                given = read_record(folder, _TRAINER_MANIFEST).get("training options", {}).get("steps")
                setup = replace(setup, steps=int(given)) if given else with_steps_of(folder, chosen, setup)
            pilots = run_pilots(
                pilots, folder, chosen, setup, workers, on_progress, None if ranking else plan, bool(command)
            )
    return replace(pilots, advice=advise(pilots, budget))


def run_pilots(
    pilots: Pilots,
    folder: Path,
    trainer: Trainer,
    setup: Setup,
    workers: Workers,
    on_progress: OnProgress,
    plan: Callable[..., Pilots] | None,
    in_place: bool = False,
) -> Pilots:
    """Run the pilots in `folder` that have no score. `in_place` runs a command beside each clip list.

    With `plan`, the controls run first, and it is called with the `ranking` that won.
    """
    identity, has_results = trainer.identity(setup, "validation"), pilots.table["score"].notna().any()
    if has_results and (changed := trainer_changes(folder, identity, trainer.defaults(setup))):
        raise InputError(
            f"The {' and '.join(changed)} changed since the pilots in {folder} were trained, "
            "so new ones would not compare with them. Choose a new folder."
        )
    stored = read_record(folder, _TRAINER_MANIFEST)
    code = stored.get("code") if has_results else code_digest(trainer.source_code)
    write_manifest(folder / _TRAINER_MANIFEST, FORMAT, identity | {"code": code, _STEPS: setup.steps})

    validation, failed = setup.clips_of("validation"), dict[str, str]()

    def train(planned: Mapping[Path, Pilots], stage: Stage) -> dict[Path, Pilots]:
        pilots = planned[folder]
        runs = list_runs(pilots, stage)
        trials = {
            run: Trial(pilots.clip_lists[run], validation, seed, folder / run if in_place else None)
            for run, seed in _unfinished(pilots).items()
            if run in runs and run not in failed
        }
        for run, result in trainer.run_trials(setup, trials, workers, on_progress):
            if isinstance(result, Exception):
                failed[run] = str(result)
            elif result is not None and not in_place:
                scores = result.drop(columns="features", errors="ignore")
                write_table(scores.rename(columns={"score": setup.score_column}), folder / run / RESULT)
        collected = Pilots.load(folder)
        collected.write(folder)
        return {folder: replace(collected, failed={**collected.failed, **failed})}

    # All of the domains' pilots must have one ranking, so it is settled once one of them has begun.
    is_open = bool(unstarted_domain_pilots(pilots, folder))
    rerank = (lambda _, ranking: plan(ranking=ranking)) if plan and is_open else None
    return run_controls_first({folder: pilots}, train, rerank)[folder]


def with_steps_of(folder: Path, trainer: Trainer, setup: Setup) -> Setup:
    """With the default length that the folder's pilots began with, so that later ones compare with them."""
    record = read_record(folder, _TRAINER_MANIFEST)
    return replace(setup, steps=record.get(_STEPS) or trainer.former_steps(setup)) if record else setup


def trainer_changes(folder: Path, identity: Mapping[str, Any], defaults: Mapping[str, Any]) -> list[str]:
    """The parts of a `Trainer.identity` that differ from what trained the folder's pilots."""
    before = without_defaults(read_record(folder, _TRAINER_MANIFEST), defaults)
    return [name for name, value in identity.items() if before.get(name, value) != value]


def is_from_other_code(folder: Path, trainer: Trainer) -> bool:
    return read_record(folder, _TRAINER_MANIFEST).get("code") != code_digest(trainer.source_code)


def _default_splits(clips: pd.DataFrame, trainer: Trainer, path: Path) -> TableSource:
    """The clips' own, else those of the folder, drawn now if need be."""
    if (stated_splits(clips) == "base").any():
        return draw_splits(clips, trainer.splits_used, {})
    if not path.exists():
        logger.warning(f"No `splits=`, so the drives are split now. Train your base planner by {path}.")
        write_table(draw_splits(clips, trainer.splits_used, {}), path)
    return path


def _read_sets(
    splits: TableSource | None, domains: TableSource | None, trainer: Trainer, id_column: str
) -> pd.DataFrame:
    """The splits, with the columns of `domains`. A base set may be listed in the splits alone."""
    if splits is None or not trainer.splits_used:
        return pd.DataFrame(columns=["clip_id", "split"], dtype="str")
    table = read_splits(splits, id_column)
    if domains is not None:
        clips = read_domain_table(domains, id_column)
        listed = adopt_ids(clips, table)
        others = listed[~is_in(listed["clip_id"], clips["clip_id"])] if "clip_id" in listed else clips[:0]
        table = pd.concat([clips.assign(split=splits_of(clips, table)), others], ignore_index=True)
    if lacking := set(trainer.splits_used) - {"test", *table["split"]}:
        raise InputError(
            f"{describe(splits, 'splits')} has no {' or '.join(sorted(lacking))} clips. "
            "Run `split` with larger shares or another `seed=`."
        )
    return table


def _unfinished(pilots: Pilots) -> dict[str, int]:
    """The seed of each run that has a clip list and no score."""
    table = pilots.table.reindex(columns=["run", "seed", "score"])
    table["seed"] = pd.Series(numbers(table, "seed", PILOTS_TABLE), table.index).fillna(0)
    waiting = table[table["score"].isna() & table["run"].isin(pilots.clip_lists)]
    return dict(zip(waiting["run"], waiting["seed"].astype(int), strict=True))
