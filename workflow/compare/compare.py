"""Every selection method at every budget and seed, trained here or elsewhere."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pandas as pd

from ...common.errors import InputError
from ...common.files import StrPath
from ...common.store import changing, locked_folder, write_manifest
from ...drives.domain_table import DomainsSource
from ...selection.evaluation.comparison import Comparison
from ...selection.evaluation.results import read_results
from ...tables.io import TableSource, describe, write_table
from ..comparison_folder import COMPARISON_FORMAT, COMPARISON_MANIFEST, claim_folder, comparison_of
from ..stages import Progress


def compare(
    drives: StrPath | None = None,
    output: StrPath | None = None,
    *,
    results: TableSource | None = None,
    domains: Sequence[DomainsSource] | Mapping[str, DomainsSource] | None = None,
    methods: Sequence[str] | None = None,
    budgets: Sequence[int] | None = None,
    seeds: Sequence[int] | None = None,
    sizes: Sequence[int] | None = None,
    splits: TableSource | None = None,
    planner: StrPath | None = None,
    training: Mapping[str, Any] | None = None,
    jobs: int = 1,
    score_column: str = "score",
    lower_is_better: bool = False,
    progress: Progress = lambda stage: nullcontext(),
) -> Comparison:
    """Compare selection methods by the test EPDMS of planners that are fine-tuned on their selections.

    Each seed has its own base planner, unless `planner` names one, and its own pilots of these `sizes`.
    `domains` lists partitions: what `select` takes, or the name of a column of the clips, such as "city".
    `training` has `train`'s options for the fine-tunings. Calling it again trains only what is new.
    More than one of `jobs` starts processes, so the script then needs an `if __name__ == "__main__"` guard.

    `results` takes the place of `drives` for runs made elsewhere: `method`, `budget` and `score`, and
    optionally `seed`, `domains` and `pilot_clips`. A budget of 0 is the base model.
    """
    design = [domains, methods, budgets, seeds, sizes, splits, planner, training or None]
    if (drives is None) == (results is None):
        raise InputError("Give either DRIVES to train on, or `results=` from runs made elsewhere.")
    if results is not None:
        if any(setting is not None for setting in design):
            raise InputError(
                "`results=` takes only `score_column=` and `lower_is_better=True`. Leave out the rest."
            )
        comparison = Comparison.of(read_results(results, score_column), lower_is_better)
        if output is not None:
            with locked_folder(Path(output)):
                is_own = Path(describe(results, "results")).resolve() == Path(output, "results.csv").resolve()
                details = comparison_of(Path(output)) or {} if is_own else {}
                _store(comparison, Path(output), details | claim_folder(Path(output), trains=False))
        return comparison

    if output is None or lower_is_better or score_column != "score":
        raise InputError("Training needs an output folder, and judges by EPDMS, with no `score_column=`.")
    from .experiment import Tournament

    assert drives is not None
    with locked_folder(Path(output)):
        claim = claim_folder(Path(output), trains=True)
        tournament = Tournament(Path(drives), Path(output), domains, splits, planner, training or {})
        table, details = tournament.play(methods, budgets, seeds, sizes, jobs, progress)
        comparison = Comparison.of(read_results(table))
        _store(comparison, Path(output), claim | details, table)
    return comparison


def _store(
    comparison: Comparison, folder: Path, details: Mapping[str, Any], results: pd.DataFrame | None = None
) -> None:
    from ..report.page import report

    with changing(folder) as draft:
        manifest = {**details, "comparison": comparison.to_dict()}
        write_manifest(draft / COMPARISON_MANIFEST, COMPARISON_FORMAT, manifest)
        write_table(comparison.table, draft / "comparison.csv")
        if results is not None:
            write_table(results, draft / "results.csv")
    report(folder)
