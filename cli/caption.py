"""The `caption` command."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from ..common.documents import parse_json
from ..common.errors import InputError, pluralise
from . import options
from .footage import exit_if_failed
from .terminal import printable, progress


def caption(
    drives: options.Drives,
    output: options.OutputTable,
    backend: Annotated[
        Literal["transformers", "vllm", "server", "logs"] | None,
        Option(
            help="logs needs no model: it reads the map and the boxes. Default: server with --url; logs for "
            "drives with no images; vllm where it and 80 GB of GPU memory are; else transformers."
        ),
    ] = None,
    model: Annotated[
        str | None,
        Option(
            help="A name or folder. Default: the server's only model; Qwen2.5-VL-32B on vllm; "
            "SmolVLM-256M, whose captions are rough, on transformers."
        ),
    ] = None,
    url: Annotated[
        str | None,
        Option(help="An OpenAI-compatible server: http://HOST:8000/v1. Its key is read from OPENAI_API_KEY."),
    ] = None,
    prompt: Annotated[str | None, Option(help="Replaces the driving prompt.")] = None,
    prompt_file: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="A file that holds the prompt.")
    ] = None,
    ask: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=QUESTION",
            help="A question about each clip, which gives a column: 'wet=Is the road wet?', or with choices "
            "'light=What time is it? [day|dusk|night]'. May be repeated, or added to a finished output.",
        ),
    ] = None,
    media: Annotated[
        Literal["video", "images"] | None,
        Option(help="How frames are sent. Default: video to Qwen on vllm or a server, else images."),
    ] = None,
    frames: Annotated[
        int | None,
        Option(help="Frames a clip. Default: 20 as video, 4 as images, 1 for SmolVLM on transformers."),
    ] = None,
    frame_size: Annotated[
        int | None, Option(help="A frame's longest side in pixels. Default: 448, or 512 for SmolVLM.")
    ] = None,
    max_pixels: Annotated[
        int | None, Option(help="The most pixels in a frame. Replaces the default --frame-size.")
    ] = None,
    all_frames: Annotated[
        bool, Option("--all-frames", help="Send every frame, not two, of a clip in which nothing moves.")
    ] = False,
    max_tokens: Annotated[
        int | None, Option(help="The longest answer. Default: 256, or 56 for SmolVLM on transformers.")
    ] = None,
    batch_size: Annotated[
        int | None,
        Option(
            "--batch-size",
            "--concurrency",
            help="Clips with the model at once, for each worker. Default: 64. On transformers, "
            "4, or 16 for SmolVLM.",
        ),
    ] = None,
    retries: Annotated[
        int | None, Option(help="Retries after 429, 5xx or a lost connection. Default: 8, which take 40 s.")
    ] = None,
    timeout: Annotated[
        float | None, Option(help="Seconds for a server's whole answer. Default: 600.")
    ] = None,
    tensor_parallel_size: Annotated[
        int | None,
        Option(help="vllm only: GPUs that share one copy of the model. Default: 1, or what the 32B needs."),
    ] = None,
    engine: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="vllm only: an engine setting, as JSON or text. May be repeated."),
    ] = None,
    ray: Annotated[
        bool, Option("--ray", help="Use every GPU or machine of a Ray cluster, or start one here.")
    ] = False,
    workers: Annotated[
        int | None, Option(help="Ray workers. Default: as many as the GPUs hold, else one a machine.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check the drives and count clips and tokens. Needs no model.")
    ] = False,
    fps: options.Fps = None,
    include: options.Include = None,
    ignore: options.Ignore = None,
    data_split: options.DataSplit = None,
    scene_filter: options.SceneFilter = None,
    egos: options.Egos = None,
    metadata: options.Metadata = None,
    group_by: options.GroupBy = None,
) -> None:
    """Caption every clip that the output does not have yet, with a vision-language model or from its log."""
    given = dict(locals())  # The flags are the keywords of the function.
    given["prompt"] = _read_prompt(prompt, given.pop("prompt_file"))
    given["engine"] = dict(map(_parse_engine_setting, engine or []))

    from ..captioning.job import caption as caption_drives
    from ..captioning.store import failures_of

    with progress("Checking" if dry_run else "Captioning", "clips") as on_progress:
        table = caption_drives(**given, on_progress=on_progress)
    failed = table.attrs["failed"]
    if dry_run:
        frames_sent, tokens = (int(table[name].sum()) for name in ("frames_sent", "input_tokens"))
        print(
            f"{pluralise(len(table), 'clip')} to caption: up to {pluralise(frames_sent, 'frame')} "
            f"and about {tokens:,} input tokens. {len(failed):,} unreadable{':' if failed else '.'}"
        )
        for name, reason in failed.items():
            print(printable(f"  {name}: {reason}"))
    else:
        print(f"{pluralise(len(table), 'caption')} in {output}" if len(table) else "No clip was captioned.")
    exit_if_failed(failed, None if dry_run else failures_of(output))


def _read_prompt(text: str | None, file: Path | None) -> str | None:
    if file and text is not None:
        raise InputError("Both --prompt and --prompt-file are given. Keep one.")
    try:
        return file.read_text("utf-8-sig").strip() if file else text
    except UnicodeError as error:
        raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8.") from error


def _parse_engine_setting(setting: str) -> tuple[str, Any]:
    name, has_value, value = setting.partition("=")
    if not name or not has_value:
        raise InputError("--engine takes NAME=VALUE, such as max_num_seqs=16.")
    try:
        return name, parse_json(value.lower() if value in ("True", "False") else value)
    except ValueError:
        return name, value
