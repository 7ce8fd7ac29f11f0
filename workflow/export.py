"""Hand clips to NAVSIM and GTRS, as the Hydra configuration files that they load."""

import logging
import os
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from pathlib import Path

import pandas as pd
import yaml

from ..common.errors import InputError, some_of
from ..common.files import StrPath
from ..common.store import atomic_update, lock_folder
from ..drives.clips import clips as list_clips
from ..drives.held_out import HELD_OUT, SPLITS, refuse_held_out
from ..drives.splits import read_splits, splits_of
from ..selection.pilots.folder import PILOTS_MANIFEST, PILOTS_TABLE, Pilots
from ..tables.io import TableSource, describe, read_table, table_list
from ..tables.rows import deduplicate, is_in
from .folders import RUN_MANIFEST, SPLITS_TABLE

logger = logging.getLogger(__name__)

_NAVSIM_COLUMNS = ["log_name", "data_split", "tokens"]
# Each folder, and how our files in it begin. NAVSIM's own have the same names, but not these quotes.
_HEADERS = {
    "train_test_split": b"defaults:\n- scene_filter: '",
    "train_test_split/scene_filter": b"_target_: 'navsim.common.dataclasses.SceneFilter'\n_convert_: 'all'",
    "log_split": b"# @package _global_\ntrain_logs:\n- '",
}
_OUR_NAMES = "|".join(["selection", "pilot-.+", *SPLITS])


def export(
    table: TableSource | Sequence[TableSource],
    output: StrPath,
    *,
    format: str = "navsim",
    splits: TableSource | None = None,
    drives: StrPath | None = None,
    data_split: str | None = None,
    scene_filter: StrPath | None = None,
) -> pd.DataFrame:
    """Write a NAVSIM split for a selection, or for each pilot of a pilot folder. Returns a row a split.

    Several selections are joined. With `splits`, which a run folder supplies, each split includes the base
    set, and the base, pool, validation and test sets are written too. `drives` supplies any missing tokens.
    """
    if format != "navsim":
        raise InputError(f"There is no format {format!r}. Choose navsim.")
    added, sources = _clip_lists(table)
    splits = _splits_beside(table) if splits is None else splits
    known = [*([] if splits is None else [read_table(splits, "splits", ["split"])]), *added.values()]
    if drives is not None:
        known.insert(0, list_clips(drives, data_split=data_split, scene_filter=scene_filter))
    located = pd.concat([part.reindex(columns=["clip_id", "drive_id", *_NAVSIM_COLUMNS]) for part in known])
    located = located.sort_values("log_name", key=pd.isna, kind="stable").dropna(subset="clip_id")
    located = located.drop_duplicates("clip_id", ignore_index=True)

    sets = {name: clips["clip_id"] for name, clips in added.items()}
    if splits is None:
        logger.warning("Without `splits=`, the files hold the added clips only, and no base set.")
    else:
        if drives is None and "clip_id" not in known[0]:
            raise InputError(
                f"{describe(splits, 'splits')} lists drives, not clips. Give their root with `drives=`."
            )
        split = splits_of(located, splits)
        members = {name: located["clip_id"][split == name] for name in SPLITS}
        sets = {name: pd.concat([members["base"], ids]) for name, ids in sets.items()} | members
        sources.append(read_splits(splits, without=["tokens"]))
    chosen = {name: located[is_in(located["clip_id"], ids)] for name, ids in sets.items() if len(ids)}
    if not chosen:
        raise InputError(f"{describe(table, 'selection')} has no clips. Give a selection or a pilot folder.")

    for name, clips in chosen.items():
        _check_loadable(name, clips)
    trained = pd.concat([ids for name, ids in sets.items() if name not in HELD_OUT])
    refuse_held_out(located[is_in(located["clip_id"], trained)], [*known, *sources], "The export")

    folder = Path(output)
    with lock_folder(folder), atomic_update(folder, _stale_files(folder, chosen)) as draft:
        rows = [_write_split(name, clips, draft) for name, clips in chosen.items()]
    return pd.DataFrame(rows, columns=["name", "clips", "tokens", "logs"])


def _clip_lists(table: TableSource) -> tuple[dict[str, pd.DataFrame], list[pd.DataFrame]]:
    """The clips of each split to write, and any table of what they were chosen from."""
    if isinstance(table, str | os.PathLike):
        folder = Path(table).parent if Path(table).name == PILOTS_TABLE else Path(table)
        if (folder / PILOTS_MANIFEST).exists():
            table = Pilots.load(folder)
    if isinstance(table, Pilots):
        return {f"pilot-{run}": clips for run, clips in table.clip_lists.items()}, [table.made_for]
    parts = [read_table(part, "selection", ["clip_id"]) for part in table_list(table) or [table]]
    selection = pd.concat(parts, ignore_index=True)
    return {"selection": deduplicate(selection, "clip_id", [], describe(table, "selection"))}, parts


def _stale_files(folder: Path, names: Collection[str]) -> list[Path]:
    """What earlier exports left under other names. Refuses to replace a file that no export wrote."""
    stale = []
    for part, header in _HEADERS.items():
        for path in sorted(folder.glob(f"{part}/*.yaml")):
            if not re.fullmatch(_OUR_NAMES, path.stem):
                continue
            with path.open("rb") as file:
                is_ours = file.read(len(header)) == header
            if is_ours and path.stem not in names:
                stale.append(path)
            elif not is_ours and path.stem in names:
                raise InputError(f"{path} is not from `export`, and would be lost. Choose another folder.")
    return stale


def _splits_beside(table: TableSource) -> Path | None:
    parents = Path(table).absolute().parents[:2] if isinstance(table, str | os.PathLike) else ()
    found = (parent / SPLITS_TABLE for parent in parents if (parent / RUN_MANIFEST).exists())
    return next((path for path in found if path.exists()), None)


class _Quoted(yaml.SafeDumper):
    """Quotes every text but the keys: some names would read as numbers, such as 0123 or 12e345."""

    def choose_scalar_style(self) -> str:
        is_text = self.event.tag == "tag:yaml.org,2002:str"  # pyright: ignore
        return "'" if is_text and not self.simple_key_context else super().choose_scalar_style()


def _yaml(fields: Mapping[str, object]) -> str:
    return yaml.dump(fields, Dumper=_Quoted, sort_keys=False, allow_unicode=True)


def _check_loadable(name: str, clips: pd.DataFrame) -> None:
    # A scenario's clip is its whole log, and its tokens are the log's name with a frame's number.
    frames = clips[clips["clip_id"] == clips["log_name"]].explode("tokens")
    if any(str(token).startswith(f"{log}-") for log, token in frames[["log_name", "tokens"]].to_numpy()):
        raise InputError(
            "NAVSIM can load only OpenScene clips, and these are scenarios. Use the table as it is."
        )
    if len(lost := clips["clip_id"][clips[_NAVSIM_COLUMNS].isna().any(axis=1)]):
        raise InputError(
            f"The clips {some_of(lost)} have no {', '.join(_NAVSIM_COLUMNS)}. "
            "NAVSIM can load only OpenScene clips: give their root with `drives=`."
        )
    if len(data_splits := clips["data_split"].unique()) > 1:
        raise InputError(
            f"The clips of {name} come from {some_of(data_splits)}, and a NAVSIM split reads only one. "
            "List the clips with `data_split=`."
        )


def _write_split(name: str, clips: pd.DataFrame, folder: Path) -> tuple[str, int, int, int]:
    """Returns the name, and the numbers of clips, tokens and logs."""
    split_file, filter_file, logs_file = paths = [folder / part / f"{name}.yaml" for part in _HEADERS]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
    logs = sorted(clips["log_name"].unique())
    tokens = dict.fromkeys(map(str, chain.from_iterable(clips.sort_values("clip_id")["tokens"])))
    scene_filter = {
        "_target_": "navsim.common.dataclasses.SceneFilter",
        "_convert_": "all",
        "num_history_frames": 4,
        "num_future_frames": 10,
        # Any other stride drops tokens without a warning.
        "frame_interval": 1,
        "has_route": True,
        "max_scenes": None,
        "log_names": logs,
    }
    with filter_file.open("w", encoding="utf-8") as file:
        # PyYAML would take minutes for a large pool's tokens.
        file.write(_yaml(scene_filter) + ("tokens:\n" if tokens else "tokens: []\n"))
        file.writelines("- '" + token.replace("'", "''") + "'\n" for token in tokens)
    # Training keeps only the logs in its own `train_logs`, and needs some `val_logs` to watch its loss on.
    log_split = {"train_logs": logs, "val_logs": logs[::20]}
    logs_file.write_text("# @package _global_\n" + _yaml(log_split), "utf-8")
    split = {"defaults": [{"scene_filter": name}], "data_split": clips["data_split"].iloc[0]}
    split_file.write_text(_yaml(split), "utf-8")
    return name, len(clips), len(tokens), len(logs)
