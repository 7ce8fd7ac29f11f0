"""The commands that start from drives: `clips`, `caption` and `split`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from ..drives.errors import InputError, counted
from . import options
from .outputs import check_output, earlier_output
from .terminal import print_table, progress, say


def clips(
    drives: options.Drives,
    output: options.OutputTable,
    fps: options.Fps = None,
    data_split: options.DataSplit = None,
    scene_filter: options.SceneFilter = None,
    metadata: options.Metadata = None,
) -> None:
    """List the 10 s clips in drives, and check that the drives can be read."""
    from ..drives.clips import clips as list_clips
    from ..drives.tables import write_table

    check_output(output, metadata)
    table = list_clips(
        drives,
        fps=fps,
        data_split=data_split,
        scene_filter=scene_filter,
        metadata=metadata,
        earlier=earlier_output(output, "clips", "source"),
    )
    write_table(table, output)
    hours = (table["end_s"] - table["start_s"]).sum() / 3600
    print(
        f"{counted(len(table), 'clip')} of {counted(table['drive_id'].nunique(), 'drive')}, "
        f"{hours:.2f} h, in {output}"
    )
    exit_if_failed(table.attrs["failed"])


def caption(
    drives: options.Drives,
    output: options.OutputTable,
    backend: Annotated[
        Literal["transformers", "vllm"] | None,
        Option(help="Default: vllm where it is installed and the GPU fits the model, else transformers."),
    ] = None,
    model: Annotated[
        str | None,
        Option(
            help="A name or folder. Default: Qwen2.5-VL-32B on vllm; "
            "SmolVLM-256M, whose captions are rough, on transformers."
        ),
    ] = None,
    prompt: Annotated[str | None, Option(help="Replaces the driving prompt.")] = None,
    prompt_file: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="A file that holds the prompt.")
    ] = None,
    frames: Annotated[
        int | None, Option(help="Frames a clip. Default: 20 on vllm, 1 on transformers.")
    ] = None,
    frame_size: Annotated[
        int | None, Option(help="Longest side in pixels. Default: 448 on vllm, 512 on transformers.")
    ] = None,
    batch_size: Annotated[
        int | None, Option(help="Clips a batch. Default: 64 on vllm, 16 on transformers.")
    ] = None,
    fps: options.Fps = None,
    data_split: options.DataSplit = None,
    scene_filter: options.SceneFilter = None,
    metadata: options.Metadata = None,
) -> None:
    """Caption every clip that the output does not have yet, with a vision-language model."""
    from ..captioning.job import caption as caption_drives

    if prompt_file and prompt is not None:
        raise InputError("Both --prompt and --prompt-file are given. Keep one.")
    try:
        prompt = prompt_file.read_text("utf-8-sig").strip() if prompt_file else prompt
    except UnicodeError as error:
        raise InputError(f"{prompt_file} is not UTF-8 text. Save it as UTF-8.") from error
    with progress("Captioning") as on_progress:
        table = caption_drives(
            drives,
            output,
            backend=backend,
            model=model,
            prompt=prompt,
            frames=frames,
            frame_size=frame_size,
            batch_size=batch_size,
            fps=fps,
            data_split=data_split,
            scene_filter=scene_filter,
            metadata=metadata,
            on_progress=on_progress,
        )
    print(f"{counted(len(table), 'caption')} in {output}" if len(table) else "No clip was captioned.")
    exit_if_failed(table.attrs["failed"])


def exit_if_failed(failed: dict[str, str]) -> None:
    if failed:
        say(f"{len(failed):,} of the drives and clips failed, as listed above. A rerun tries them again.")
        raise Exit(1)


def split(
    clips: Annotated[Path, Argument(metavar="CLIPS", help="A table with clip_id and drive_id.")],
    output: options.OutputTable,
    base: Annotated[float, Option(help="Clips in the base set, or below 1 its share of the drives.")],
    validation: Annotated[float, Option(help="The share of drives that judge the pilots.")] = 0.1,
    test: Annotated[float, Option(help="The share of drives kept for the final result.")] = 0.1,
    seed: options.Seed = 0,
    id_column: options.IdColumn = "clip_id",
) -> None:
    """Split clips into base, pool, validation and test, keeping each drive whole."""
    from ..drives.splits import SPLITS
    from ..drives.splits import split as split_clips
    from ..drives.tables import write_table

    check_output(output, clips)
    earlier = earlier_output(output, "splits", "split")
    table = split_clips(
        clips, base=base, validation=validation, test=test, seed=seed, earlier=earlier, id_column=id_column
    )
    write_table(table, output)
    drives = {name: table["drive_id"][table["split"] == name] for name in SPLITS}
    print_table(
        ["Split", "Clips", "Drives"],
        [(name, f"{len(ids):,}", f"{ids.nunique():,}") for name, ids in drives.items()],
    )
