"""`train`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..common.errors import pluralise
from .options import DataSplit, OutputFolder, SceneFilter, Seed
from .score import Cache, Root
from .terminal import printable, progress


def train(
    clips: Annotated[
        list[Path], Option(help="A table with clip_id: the clips to train on. May be repeated.")
    ],
    output: OutputFolder,
    drives: Root = None,
    split: Annotated[
        str | None, Option(help="Which clips of a splits table: base (default), base,pool or all.")
    ] = None,
    base: Annotated[Path | None, Option(help="A planner to fine-tune. List its clips too.")] = None,
    preset: Annotated[str | None, Option(help="small (default), or paper, which needs GPUs.")] = None,
    inputs: Annotated[
        str | None, Option(help="What the planner sees: any of cameras,image,boxes,lanes, or none.")
    ] = None,
    image_size: Annotated[tuple[int, int] | None, Option(help="Width and height in pixels.")] = None,
    vocabulary: Annotated[
        str | None, Option(help="How many trajectories to find by k-means, or a .npy of shape (K, 40, 3).")
    ] = None,
    backbone_weights: Annotated[Path | None, Option(help="DD3D's checkpoint, for --preset paper.")] = None,
    recipe: Annotated[str | None, Option(help="small, or the paper's navtrain or openscene.")] = None,
    steps: Annotated[int | None, Option(help="Optimiser steps. Default: the recipe's epochs.")] = None,
    epochs: Annotated[int | None, Option(help="Passes over the clips, in place of --steps.")] = None,
    batch_size: Annotated[int | None, Option(help="Scenes in a step, over all processes.")] = None,
    learning_rate: Annotated[
        float | None, Option(help="Default: the base planner's, or the recipe's.")
    ] = None,
    imitation_only: Annotated[
        bool | None, Option("--imitation-only/--distil", help="Whether to leave out the scorer's labels.")
    ] = None,
    mixed_precision: Annotated[
        str | None, Option(help="no, bf16 or fp16. Default: the base planner's, or no.")
    ] = None,
    scenes_at_once: Annotated[
        int | None, Option(help="The most that a process holds in memory. It does not change the batch.")
    ] = None,
    loader_workers: Annotated[
        int | None, Option(help="Processes that read batches ahead. 0 needs no shared memory.")
    ] = None,
    seed: Seed = 0,
    cache: Cache = None,
    data_split: DataSplit = None,
    scene_filter: SceneFilter = None,
) -> None:
    """Train or fine-tune a Hydra-MDP planner. Run it again to resume."""
    options = dict(locals())  # The flags are the keywords of the function.
    if vocabulary and vocabulary.isdecimal():
        options["vocabulary"] = int(vocabulary)

    from accelerate import PartialState

    from ..training.planner import Planner
    from ..training.train import train as train_planner

    with progress("Preparing clips, then training") as report:
        train_planner(**options, on_progress=report)
    processes, planner = PartialState(), Planner.read(output)
    if processes.is_main_process:
        scenes, used = (pluralise(planner.details[f"{noun}s"], noun) for noun in ("scene", "clip"))
        print(f"{printable(output)}: {pluralise(planner.steps, 'step')} on {scenes} of {used}")
    processes.destroy_process_group()
