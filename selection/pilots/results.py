"""The pilots table, and the result files that trainers leave beside the clip lists."""

import logging
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...common.documents import parse_json
from ...common.errors import InputError, pluralise, some_of
from ...common.files import open_text
from ...drives.scores import report_repeats, two_stage_total, usable_scores
from ...tables.epdms import SUB_SCORES
from ...tables.formats.unpacking import reading
from ...tables.io import TableSource, describe, read_table, table_format
from ...tables.rows import labels, numbers, require_filled

logger = logging.getLogger(__name__)

_THOUSANDS_MARK = "[, '\u00a0\u202f](?=[0-9]{3}(?![0-9]))"

CLIP_LIST, RESULT, JOB = "clips.csv", "result.csv", "job.json"
_LONGEST_NUMBER = 64
_NUMBER_STARTS = (*"+-.0123456789", "nan", "inf")


def read_pilot_table(source: TableSource, score_column: str = "score") -> pd.DataFrame:
    """`clips` as whole numbers, and `score` as floats with NaN for a pilot that has not finished."""
    where = describe(source, "pilots")
    needs = ["domain", "clips", ("score", score_column)]
    table = read_table(source, "pilots", needs, {"score": score_column})
    table["score"] = numbers(table, "score", where)
    clips = table["clips"] = clip_counts(table, "clips", where)
    if (table["domain"].isna() & (clips > 0)).any():
        raise InputError(f"{where} has a pilot that adds clips but names no domain. Fill it in.")
    if np.isinf(table["score"]).any():
        raise InputError(f"{where} has an infinite score. Leave the score of a failed pilot empty.")
    return _with_shared_scores(table) if "run" in table else table


def clip_counts(table: pd.DataFrame, column: str, where: str) -> NDArray[np.int64]:
    written = labels(table, column, where)
    clips = numbers(written.str.replace(_THOUSANDS_MARK, "", regex=True).to_frame(column), column, where)
    # 1.000 is a thousand in much of Europe, and one elsewhere.
    is_ambiguous = written.str.fullmatch(r"[1-9]\d{0,2}\.\d{3}")
    wrong = ~(clips >= 0) | (clips != np.round(clips)) | np.isinf(clips) | is_ambiguous
    if wrong.any():
        raise InputError(
            f"Column {column!r} of {where} has {some_of(written[wrong].fillna(''))}. "
            "Write the number of clips added in plain digits, and 0 for the base model."
        )
    return clips.astype(np.int64)


def _with_shared_scores(table: pd.DataFrame) -> pd.DataFrame:
    """A mixed pilot has a row for each domain. A score in one of them is the score of all."""
    training = [table[name] for name in table.filter(["run", "seed"])]
    scores = table["score"].where(table["clips"] > 0).groupby(training, dropna=False)
    is_shared = (scores.transform("nunique") == 1) & (table["clips"] > 0) & table["run"].notna()
    return table.assign(score=table["score"].fillna(scores.transform("first").where(is_shared)))


def collect_results(
    table: pd.DataFrame, folder: Path, score_column: str
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Fill in scores from result files, noted in `result` and `collected`. Scores typed by hand stay.

    Also returns, for each run whose result cannot be used, the reason.
    """
    table = table.assign(result=table.reindex(columns=["result"])["result"].astype("str"))
    table["collected"] = numbers(table, "collected", str(folder)) if "collected" in table else np.nan
    # A spreadsheet rounds both columns alike, so a difference means that somebody typed over the score.
    from_file = table["score"].isna() | np.isclose(table["score"], table["collected"], rtol=1e-6)
    files, results, unusable = {}, {}, {}
    for run in table["run"][from_file].dropna().unique():
        try:
            if file := result_file(folder / run):
                files[run], results[run] = file, read_result(file, score_column)
        except InputError as error:
            unusable[run] = str(error)
            table.loc[from_file & (table["run"] == run), ["score", "result", "collected"]] = None
    for run, scores in on_shared_scenes(results).items():
        rows = from_file & (table["run"] == run)
        table.loc[rows, "result"] = files[run].relative_to(folder).as_posix()
        for name, value in {**scores, "collected": scores["score"]}.items():
            if np.isnan(value) and name not in table:
                continue
            table[name] = numbers(table, name, str(folder)) if name in table else float("nan")
            table.loc[rows, name] = value
    return table, unusable


def job_of(folder: Path) -> dict[str, Any]:
    """How the pilot's command stands, if `pilot` started one: `running`, `submitted` or `failed`.

    It is `retryable` once what a failed command left has been set aside.
    """
    try:
        return dict(parse_json((folder / JOB).read_text())) if (folder / JOB).exists() else {}
    except (ValueError, TypeError) as error:
        raise InputError(f"{folder / JOB} is damaged ({error}). Delete it.") from error


def result_file(folder: Path) -> Path | None:
    """A command's `{out}`. By hand, `result.*` or else the only table or text file beside the clip list."""
    if job := job_of(folder):
        out = folder / RESULT
        has_ended = job.get("state") in ("submitted", "retryable")
        return out if has_ended and out.is_file() and out.stat().st_size else None
    files = [
        file
        for file in sorted(folder.glob("[!.]*"))
        if file.is_file() and file.stat().st_size and file.name != CLIP_LIST
    ]
    named = [file for file in files if file.name.partition(".")[0].lower() == "result"]
    found = named or [file for file in files if table_format(file) or file.suffix.lower() == ".txt"]
    if len(found) > 1:
        raise InputError(
            f"{folder} has several files that may be its result: {some_of(file.name for file in found)}. "
            "Name the right one result.csv or result.txt."
        )
    if found and not named:
        logger.info(f"Taking {found[0]} as that pilot's result.")
    return found[0] if found else None


def read_result(file: Path, score_column: str) -> pd.DataFrame:
    """A row for each scene, indexed by its id, or a single row with the total.

    A two-stage result also has the column `total`, since its scenes' scores cannot give that.
    """
    table = _read_number_or_table(file, score_column)
    if key := next((name for name in ("token", "clip_id") if name in table), None):
        scenes = usable_scores(table, str(file), score_column)
        require_filled(scenes, key, str(file))
        report_repeats(scenes, str(file))
        result, total = scene_results(scenes, key), two_stage_total(table, str(file))
        return result if total is None else result.assign(total=total)
    if len(table) != 1:
        raise InputError(
            f"{file} has several rows, but no column token or clip_id. Add one, or keep the total."
        )
    score = numbers(table, "score", str(file))
    if not np.isfinite(score[0]):
        raise InputError(f"{file} holds no finite score. Train that pilot again.")
    return pd.DataFrame({"score": score})


def _read_number_or_table(file: Path, score_column: str) -> pd.DataFrame:
    if table_format(file) != ".parquet":
        with reading(file), open_text(file) as text:
            top = text.read(_LONGEST_NUMBER)
        is_number = len(top.split()) == 1 and top.strip().lower().startswith(_NUMBER_STARTS)
        if is_number or not table_format(file):
            return pd.DataFrame({"score": [top]})
    return read_table(file, "result", ["score"], {"score": score_column})


def scene_results(scenes: pd.DataFrame, key: str) -> pd.DataFrame:
    """The score and sub-scores of each scene, indexed by the column `key`. Repeats are averaged."""
    measures = [name for name in ("score", *SUB_SCORES) if name in scenes]
    return scenes.dropna(subset="score").groupby(key)[measures].mean()


def on_shared_scenes(results: dict[str, pd.DataFrame]) -> dict[str, dict[str, float]]:
    """Average each result over the scenes that all have, or a missing hard scene would pass for a gain."""
    by_scene = {run: scenes for run, scenes in results.items() if scenes.index.name}
    totals = {run: float(scenes["total"].iloc[0]) for run, scenes in by_scene.items() if "total" in scenes}
    if totals and len(totals) < len(by_scene):
        raise InputError(
            f"{some_of(totals)} have two-stage results, and {some_of(sorted(by_scene.keys() - totals))} do "
            "not. Score every pilot on the same validation set."
        )
    if by_scene:
        shared = reduce(pd.Index.intersection, (scenes.index for scenes in by_scene.values()))
        most = max(len(scenes) for scenes in by_scene.values())
        # A two-stage total cannot be narrowed to fewer scenes.
        if len(shared) < (most if totals else most / 2):
            smallest = min(by_scene, key=lambda run: len(by_scene[run]))
            raise InputError(
                f"The pilots' results share only {len(shared):,} of {most:,} scenes; {smallest} has "
                f"{len(by_scene[smallest]):,}. Score every pilot on the same validation set."
            )
        if len(shared) < most:
            plain = sorted(results.keys() - by_scene)
            logger.warning(
                f"The pilots are compared on the {pluralise(len(shared), 'scene')} that all of them have."
                + (f" The results of {some_of(plain)} list no scenes, and stay as they are." if plain else "")
            )
        results = results | {run: scenes.loc[shared] for run, scenes in by_scene.items()}
    means = {
        run: {str(name): mean for name, mean in scenes.mean().items()} for run, scenes in results.items()
    }
    return means | {run: {"score": total} for run, total in totals.items()}
