"""Every selection method at every budget and seed, trained here or elsewhere."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...common.errors import InputError, PendingError, pluralise
from ...common.files import StrPath
from ...common.keys import digest
from ...common.store import atomic_update, lock_folder, write_manifest
from ...drives.clips import clips as list_clips
from ...drives.dataset import Dataset
from ...drives.domain_table import read_domain_table
from ...drives.splits import splits_of
from ...selection.evaluation.comparison import Comparison
from ...selection.evaluation.results import IS_LOSS, read_results
from ...selection.methods.method import Method
from ...selection.result import Selection
from ...tables.io import TableSource, describe, write_table
from ..clips import (
    SHARES,
    DrivesSource,
    attach_splits,
    draw_splits,
    given_splits,
    is_simulated,
    open_drives,
    splits_table,
)
from ..folders import COMPARISON_MANIFEST, FORMAT, SPLITS_TABLE, claim_comparison_files, read_comparison
from ..trainers.base import Trainer
from ..trainers.trials import Progress, Setup
from ..trainers.workers import on_first_rank
from .experiment import CompareConfig, SeedRun

logger = logging.getLogger(__name__)

Partitions = Sequence[TableSource] | Mapping[str, TableSource]

_SEEDS = (0, 1, 2)
_SPLIT_SHARES = SHARES | {"base": 0.03}  # as in the paper's OpenScene experiment


@on_first_rank()
def compare(
    drives: DrivesSource | None = None,
    output: StrPath | None = None,
    *,
    results: TableSource | None = None,
    domains: Partitions | None = None,
    methods: Sequence[str | Method] | str | Method | None = None,
    budgets: Sequence[int] | int | None = None,
    seeds: Sequence[int] | int | None = None,
    sizes: Sequence[int] | int | None = None,
    splits: TableSource | None = None,
    egos: str | None = None,
    planner: StrPath | None = None,
    training: Mapping[str, Any] | None = None,
    command: str | None = None,
    trainer: Trainer | Callable[..., Any] | None = None,
    jobs: int | None = None,
    ray: bool = False,
    resubmit: bool = False,
    score_column: str = "score",
    lower_is_better: bool = False,
    progress: Progress = lambda stage: nullcontext(),
) -> Comparison:
    """Compare selection methods by the test scores of planners that are fine-tuned on their selections.

    `drives` and the trainer are as for `run`. Each seed has its own base planner, unless `planner` names
    one, and its own pilots of these `sizes`. `domains` lists partitions: what `select` takes, or the name of
    a column of the clips, such as "city". Calling it again trains only what is new.

    `training` has `train`'s options for Hydra-MDP's fine-tunings. Unless it gives `steps`, they all take
    as many as the largest needs. `jobs` and `ray` are as for `pilot`.

    `results` takes the place of `drives` for runs made elsewhere: `method`, `budget` and `score`, and
    optionally `seed`, `domains`, `lower_is_better`, `pilot_trainings` and `pilot_steps`. A budget of 0 is
    the base model.
    """
    config = CompareConfig.from_arguments(locals())
    if (drives is None) == (results is None):
        raise InputError("Give either drives to train on, or `results=` from runs made elsewhere.")
    if results is not None:
        design = (domains, methods, budgets, seeds, sizes, splits, egos, planner, command, trainer)
        if training or any(setting is not None for setting in design):
            raise InputError(
                "`results=` takes only `score_column=` and `lower_is_better=True`. Leave out the rest."
            )
        comparison = Comparison.of(read_results(results, score_column, lower_is_better))
        if output is not None:
            with lock_folder(folder := Path(output)):
                is_own = Path(describe(results, "results")).resolve() == (folder / "results.csv").resolve()
                details = read_comparison(folder) if is_own else {}
                _store(comparison, folder, details | claim_comparison_files(folder, trains=False))
        return comparison

    if output is None:
        raise InputError("Training needs a folder for its results. Give `output`.")
    if config.sizes and len(set(config.sizes)) < 2:
        raise InputError("`sizes=` has one pilot size, and a curve needs two. Add another.")
    config.check_planner(planner)
    with lock_folder(folder := Path(output)):
        details = claim_comparison_files(folder, trains=True) | {"simulated": is_simulated(config.drives)}
        table, selection = _run_experiment(config, folder, progress)
        table = table.assign(**{IS_LOSS: True}) if lower_is_better else table
        comparison = Comparison.of(read_results(table))
        _store(comparison, folder, details | ({"selection": selection.to_dict()} if selection else {}), table)
    return comparison


def _run_experiment(
    config: CompareConfig, folder: Path, progress: Progress
) -> tuple[pd.DataFrame, Selection | None]:
    """The results table, and a selection for the report."""
    options = (config.training or {}) | ({"egos": config.egos} if config.egos else {})
    partitions = {} if config.domains is None else _name_partitions(config.domains)
    tables = [each for each in partitions.values() if not isinstance(each, str) or Path(each).exists()]
    drives, options = open_drives(config.drives, options, [*given_splits(config.splits, folder), *tables])
    options = options if config.has_own_trainer else {"cache": folder / "cache", **options}
    if not (trainer := config.choose_trainer(drives, options)):
        raise InputError(
            f"{describe(config.drives, 'clips')} is not a dataset's folder, which Hydra-MDP needs. "
            "Check the path, or give your own trainer as `command=`, or `results=`."
        )
    if "test" not in trainer.splits_used:
        logger.warning(
            "The trainer takes no eval_clips, so pilots and results are judged on the same data. "
            "That favours the methods with pilots."
        )
    clips = drives if isinstance(drives, pd.DataFrame) else list_clips(drives)
    setup = Setup(_split(clips, config.splits, trainer, folder / SPLITS_TABLE), folder, config.score_column)
    pool = setup.clips_of("pool").drop(columns="split")
    partitions = _read_partitions(pool, partitions or _default_partitions(drives, clips, folder))
    available = len(next(iter(partitions.values())))
    budgets = config.choose_budgets(available)
    seeds, cache = list(dict.fromkeys(config.seeds or _SEEDS)), Path(options.get("cache") or folder / "cache")
    runs = []
    with config.start_workers(folder) as workers:
        logger.info("Training the base planners, and scoring the pool with them.")
        base_seeds = seeds[:1] if config.planner else seeds
        calls = {seed: (trainer, setup, seed, config.planner, cache) for seed in base_seeds}
        bases = dict(workers.map(_prepare_base, trainer.workload(replace(setup, base=config.planner)), calls))
        for seed in seeds:
            # While one seed waits for a scheduler, the others submit their trainings too.
            if base := bases.get(seed, bases[seeds[0]]):
                own = replace(base[0], steps=trainer.count_steps(base[0], config.count_most_added(available)))
                seed_run = SeedRun(config, trainer, own, base[1], partitions, seed, workers, progress)
                with suppress(PendingError):
                    runs.append(seed_run.run(budgets))
    if len(runs) < len(seeds):
        raise PendingError
    return pd.concat([table for table, _ in runs], ignore_index=True), runs[0][1]


def _split(clips: pd.DataFrame, own: TableSource | None, trainer: Trainer, path: Path) -> pd.DataFrame:
    """By the user's splits, else by the folder's, which are the first that it was given or drew."""
    if own is None and not path.exists():
        found = draw_splits(clips, trainer.splits_used, {}, _SPLIT_SHARES)["split"]
    else:
        found = splits_of(clips, path if own is None else own)
    table = attach_splits(clips, found, trainer.splits_used, own)
    if own is None and (new := len(clips) - len(table)):
        logger.warning(f"Left out {pluralise(new, 'clip')} that {path} lacks. A new folder would use them.")
    if not path.exists():
        write_table(splits_table(table), path)
    return table


def _prepare_base(
    trainer: Trainer, setup: Setup, seed: int, planner: Path | None, cache: Path
) -> tuple[Setup, Path | None] | None:
    """The setup with this seed's base planner, and that planner's scores. None while they are pending."""
    base = planner or trainer.train_base(setup, seed, setup.folder / f"seed-{seed}" / "base-planner")
    setup, clips = replace(setup, base=base), setup.clips_of("base", "pool")
    path = cache / "scores" / f"{digest(trainer.base_key(setup), seed)[:32]}.parquet"
    with suppress(PendingError):
        return setup, trainer.score_pool(setup, clips, seed, path)
    return None


def _default_partitions(drives: object, clips: pd.DataFrame, folder: Path) -> Partitions:
    """The folder's domains, and the clips' own domains or cities. Failing both, captions are clustered.

    A dataset is captioned from its logs for that.
    """
    columns, own = [name for name in ("domain", "city") if name in clips][:1], folder / "domains"
    if not (columns or own.is_dir()):
        if isinstance(drives, Dataset):
            from ...captioning.job import caption  # It loads the video decoder.

            clips = caption(drives, folder / "captions.parquet", backend="logs")
        if "caption" not in clips:
            raise InputError("The clips have no domain, city or caption. Give a partition as `domains=`.")
        from ...clustering.cluster import cluster  # It loads scikit-learn.
        from ..run.data import cluster_defaults

        cluster(clips, **cluster_defaults(clips)).save(own)
    return [own, *columns] if own.is_dir() else columns


def _read_partitions(pool: pd.DataFrame, given: Partitions) -> dict[str, pd.DataFrame]:
    """The pool under each partition. A clip that one lacks is left out of all, so that they compare."""
    tables = {
        name: pool.assign(domain=pool[source].astype("str"))
        if isinstance(source, str) and source in pool and not Path(source).exists()
        else pool.drop(columns="domain", errors="ignore").merge(
            read_domain_table(source).filter(["clip_id", "domain"]), "left"
        )
        for name, source in _name_partitions(given).items()
    }
    placed = np.all([table["domain"].notna() for table in tables.values()], axis=0)
    if not placed.any():
        raise InputError("No pool clip has a domain in every partition. Cluster the clips of these drives.")
    if not placed.all():
        logger.warning(f"Left out {pluralise(int((~placed).sum()), 'pool clip')} without a domain.")
    return {name: table[placed] for name, table in tables.items()}


def _name_partitions(given: Partitions) -> Mapping[str, TableSource]:
    if isinstance(given, Mapping):
        return given
    listed: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    names = [os.fspath(each) if isinstance(each, str | os.PathLike) else "domains" for each in listed]
    short = [Path(name).name for name in names]
    named = dict(zip(short if len(set(short)) == len(short) else names, listed, strict=True))
    if not 0 < len(named) == len(listed):
        raise InputError("Give at least one partition, and each once. A dict can name them.")
    return named


def _store(
    comparison: Comparison, folder: Path, details: Mapping[str, Any], results: pd.DataFrame | None = None
) -> None:
    from ..report.page import report  # It loads plotly.

    with atomic_update(folder) as draft:
        manifest = {**details, "comparison": comparison.to_dict()}
        write_manifest(draft / COMPARISON_MANIFEST, FORMAT, manifest)
        write_table(comparison.table, draft / "comparison.csv")
        if results is not None:
            write_table(results, draft / "results.csv")
    report(folder)
