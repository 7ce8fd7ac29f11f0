"""Hand clips to NAVSIM and GTRS, as the Hydra configuration files that they load."""

import logging
import re
import textwrap
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from ...common.errors import InputError, some_of
from ...common.files import StrPath
from ...common.store import atomic_update, lock_folder
from ...drives.clips import clips as list_clips
from ...drives.dataset import Dataset, open_dataset
from ...drives.held_out import HELD_OUT, SPLITS, refuse_held_out
from ...drives.openscene.root import is_log_path
from ...drives.scene_filter import SceneFilter
from ...drives.splits import read_splits, splits_of
from ...tables.io import TableSource, describe, read_table
from ...tables.rows import is_in
from .config import ExportConfig

logger = logging.getLogger(__name__)

_NAVSIM_COLUMNS = ["log_name", "data_split", "tokens"]
# Each folder, and how our files in it begin. NAVSIM's own have the same names, but not these quotes.
_HEADERS = {
    "train_test_split": b"defaults:\n- scene_filter: '",
    "train_test_split/scene_filter": b"_target_: 'navsim.common.dataclasses.SceneFilter'\n_convert_: 'all'",
    "log_split": b"# @package _global_\ntrain_logs:\n- '",
}
_OUR_NAMES = "|".join(["selection", "pilot-.+", *SPLITS])
# Any other stride drops tokens without a warning.
_WINDOW: dict[str, Any] = {
    "num_history_frames": 4,
    "num_future_frames": 10,
    "frame_interval": 1,
    "has_route": True,
}


def export_splits(
    added: Mapping[str, pd.DataFrame],
    sources: Sequence[pd.DataFrame],
    splits: TableSource | None,
    drives: Dataset | StrPath | None,
    config: ExportConfig,
) -> pd.DataFrame:
    """Write a split for each list of `added` clips. `sources` are the tables that they were chosen from."""
    known = [*([] if splits is None else [read_table(splits, "splits", ["split"])]), *added.values()]
    if drives is not None:
        known.insert(0, list_clips(drives, data_split=config.data_split, scene_filter=config.scene_filter))
    located = pd.concat([part.reindex(columns=["clip_id", "drive_id", *_NAVSIM_COLUMNS]) for part in known])
    located = located.sort_values("log_name", key=pd.isna, kind="stable").dropna(subset="clip_id")
    located = located.drop_duplicates("clip_id", ignore_index=True)

    sets = {name: clips["clip_id"] for name, clips in added.items()}
    if splits is not None:
        if drives is None and "clip_id" not in known[0]:
            raise InputError(
                f"{describe(splits, 'splits')} lists drives, not clips. Give their root with `drives=`."
            )
        split = splits_of(located, splits)
        members = {name: located["clip_id"][split == name] for name in SPLITS}
        sets = {name: pd.concat([members["base"], ids]) for name, ids in sets.items()} | members
        sources = [*sources, read_splits(splits, without=["tokens"])]
    chosen = {name: located[is_in(located["clip_id"], ids)] for name, ids in sets.items() if len(ids)}
    for name, clips in chosen.items():
        _check_loadable(name, clips)
    trained = pd.concat([ids for name, ids in sets.items() if name not in HELD_OUT])
    refuse_held_out(located[is_in(located["clip_id"], trained)], [*known, *sources], "The export")
    if splits is None:
        logger.warning("Without `splits=`, the files hold the added clips only, and no base set.")

    scenes = _find_scenes(pd.concat(chosen.values()), drives or _find_root(known))
    folder, rows = config.output, []
    with lock_folder(folder), atomic_update(folder, _find_stale_files(folder, chosen)) as draft:
        for name, clips in chosen.items():
            _write_split(name, clips, chosen.get("validation"), draft)
            tokens = _list_tokens(clips)
            loaded = None if scenes is None else len(scenes.intersection(tokens))
            rows.append((name, len(clips), len(tokens), clips["log_name"].nunique(), loaded))
    return pd.DataFrame(rows, columns=["name", "clips", "tokens", "logs", "scenes"]).astype(
        {"scenes": "Int64"}
    )


def _find_root(tables: Sequence[pd.DataFrame]) -> Path | None:
    paths = (
        Path(str(source)) for table in tables if "source" in table for source in table["source"].unique()
    )
    return next((path.parents[2] for path in paths if is_log_path(path) and path.exists()), None)


def _find_scenes(clips: pd.DataFrame, drives: Dataset | StrPath | None) -> set[str] | None:
    """The tokens of the clips' logs that NAVSIM makes a scene of. None unless every log can be read."""
    if drives is None:
        return None
    window, names = SceneFilter(**_WINDOW), set(clips["log_name"])
    scenes: set[str] = set()
    for log in open_dataset(drives).logs(names.copy(), failed={}, metadata_only=True):
        scenes.update(log.frames[index].token for index in window.select(log.frames))
        names.discard(log.name)
    return None if names else scenes


def _find_stale_files(folder: Path, names: Collection[str]) -> list[Path]:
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


class _Quoted(yaml.SafeDumper):
    """Quotes every text but the keys: some names would read as numbers, such as 0123 or 12e345."""

    def choose_scalar_style(self) -> str:
        is_text = self.event.tag == "tag:yaml.org,2002:str"  # pyright: ignore
        return "'" if is_text and not self.simple_key_context else super().choose_scalar_style()


def _dump_yaml(fields: Mapping[str, object]) -> str:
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
            "NAVSIM can load only OpenScene clips: give their root with `drives=`. "
            "For footage, use `format='videos'`."
        )
    if len(data_splits := clips["data_split"].unique()) > 1:
        raise InputError(
            f"The clips of {name} come from {some_of(data_splits)}, and a NAVSIM split reads only one. "
            "List the clips with `data_split=`."
        )


def _list_tokens(clips: pd.DataFrame) -> list[str]:
    return list(dict.fromkeys(map(str, chain.from_iterable(clips.sort_values("clip_id")["tokens"]))))


def _dump_scenes(clips: pd.DataFrame) -> str:
    """A scene filter's `log_names` and `tokens`. PyYAML would take minutes for a large pool's tokens."""
    lines = "".join("- '" + token.replace("'", "''") + "'\n" for token in _list_tokens(clips))
    return _dump_yaml({"log_names": _list_logs(clips)}) + (f"tokens:\n{lines}" if lines else "tokens: []\n")


def _list_logs(clips: pd.DataFrame) -> list[str]:
    return sorted(clips["log_name"].unique())


def _dump_log_split(clips: pd.DataFrame, validation: pd.DataFrame | None) -> str:
    """Training divides one scene filter's logs into `train_logs` and `val_logs`, and needs some of each."""
    logs, header = _list_logs(clips), "# @package _global_\n"
    if validation is None:
        return header + _dump_yaml({"train_logs": logs, "val_logs": logs[::20]})
    # Only this file adds the validation scenes to the filter: without `val_logs` they would be trained on.
    both = textwrap.indent(_dump_scenes(pd.concat([clips, validation])), "    ")
    division = _dump_yaml({"train_logs": logs, "val_logs": _list_logs(validation)})
    return f"{header}{division}train_test_split:\n  scene_filter:\n{both}"


def _write_split(name: str, clips: pd.DataFrame, validation: pd.DataFrame | None, folder: Path) -> None:
    data_split = clips["data_split"].iloc[0]
    if validation is not None and (other := validation["data_split"].iloc[0]) != data_split:
        validation = None
        if name not in HELD_OUT:
            logger.warning(
                f"The validation set is in {other}, which NAVSIM cannot read beside {data_split}. "
                "So val_logs are training logs."
            )
    target = {"_target_": "navsim.common.dataclasses.SceneFilter", "_convert_": "all"}
    texts = [
        _dump_yaml({"defaults": [{"scene_filter": name}], "data_split": data_split}),
        _dump_yaml({**target, **_WINDOW, "max_scenes": None}) + _dump_scenes(clips),
        _dump_log_split(clips, validation),
    ]
    for part, text in zip(_HEADERS, texts, strict=True):
        (folder / part).mkdir(parents=True, exist_ok=True)
        (folder / part / f"{name}.yaml").write_text(text, "utf-8")
