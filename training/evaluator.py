"""Runs a trained planner on scenes, on every GPU or core, and scores the trajectories that it chooses."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import count, groupby
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field
from torch.utils.data import DataLoader

from ..common.config import Config, Count, as_python
from ..common.errors import InputError
from ..drives.dataset import Dataset
from ..drives.scene import Floats, Scene
from ..scoring.jobs import LogJob, run_jobs
from ..scoring.score_table import warn_of_route_gaps
from ..tables.epdms import SUB_SCORES
from .batches import check_shared_memory
from .data import sub_scores
from .data.cache import Cache
from .data.clips import Clip, ClipFinder, split_into_chunks
from .data.samples import Sample, SampleBuilder, read_batch, read_rows
from .model.hydra import HydraMDP, autocast, choose, entropy, threads_for
from .parallel import count_processes, divide_gpus, map_in_processes, share_cores, uses_gpu, visible_gpus
from .planner import Planner, device_for
from .presets import PRESETS, look_up
from .vocabulary import Vocabulary

OnProgress = Callable[[int, int], None] | None

SCORE_COLUMNS = ["token", "clip_id", "valid", *SUB_SCORES, "score", "reason"]
_METRICS = [*SUB_SCORES, "score"]
_NO_SCORES = np.full(len(_METRICS), np.nan)
_LARGEST_REUSED_BYTES = 31 << 20
_SCENES_IN_A_LOOK_UP = 1024
# Rough times on a core, to tell how many processes are worth starting.
_SECONDS_TO_PLAN, _SECONDS_TO_SCORE, _SECONDS_WORTH_A_PROCESS = 5e-4, 3e-3, 8


class PlanningConfig(Config):
    """Options that are None come from the planner's training, or its preset."""

    cores: Count | None = None
    mixed_precision: Literal["no", "bf16", "fp16"] | None = None
    scenes_at_once: Count | None = None
    loader_workers: Annotated[int, Field(ge=0), BeforeValidator(as_python)] | None = None


class _Row(NamedTuple):
    token: str
    clip_id: str
    reason: str | None
    scores: Floats = _NO_SCORES
    route_has_gap: bool = False
    entropy: float = np.nan
    features: NDArray[Any] | None = None


class Evaluator:
    """Each method that scores returns `SCORE_COLUMNS`, `entropy` and `features`, with a row a scene."""

    def __init__(self, dataset: Dataset, planner: Planner, cache: Cache, config: PlanningConfig) -> None:
        self._planner, self._cache, self._config = planner, cache, config
        self._builder = SampleBuilder(dataset, cache, planner.architecture, config.cores)

    def __reduce__(self) -> tuple[Any, ...]:
        return Evaluator, (self._builder.dataset, self._planner, self._cache, self._config)

    @cached_property
    def _model(self) -> HydraMDP:
        return self._planner.load().eval()

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return self._model.vocabulary.cpu().numpy()

    def plan(self, scene: Scene) -> Floats:
        """(40, 3) the trajectory that the planner chooses in one scene."""
        architecture = self._planner.architecture
        table = pd.DataFrame({"clip_id": scene.token, "log_name": scene.log_name, "tokens": [[scene.token]]})
        clips = ClipFinder(self._builder.dataset).find(table, None, architecture.inputs, for_training=False)
        (sample,) = self._builder.samples(clips)
        if sample.problem:
            raise InputError(sample.problem)
        with threads_for(architecture):
            candidates, _, _ = next(self._plan([sample]))
        return self.vocabulary[candidates[0]].astype(np.float64)

    def score(self, clips: Sequence[Clip], on_progress: OnProgress = None) -> pd.DataFrame:
        """For scenes that other planners with this vocabulary will be scored or trained on too."""
        if len(self.vocabulary) > sub_scores.MAX_VOCABULARY:
            return self.score_afresh(clips, on_progress)
        report, ticks = on_progress or (lambda done, total: None), count(1)
        samples = self.prepare(clips, lambda: report(next(ticks), 2 * len(clips)))

        def on_planned(done: int, total: int) -> None:
            report(len(clips) + done * len(clips) // total, 2 * len(clips))

        return _to_table(self._score_samples(samples, on_planned), warn=True)

    def prepare(self, clips: Sequence[Clip], on_clip: Callable[[], None]) -> list[Sample]:
        """The scenes, with the sub-scores of all trajectories stored unless the vocabulary is very large."""
        vocabulary = self.vocabulary if len(self.vocabulary) <= sub_scores.MAX_VOCABULARY else None
        return self._builder.samples(clips, vocabulary, on_clip, with_sub_scores=True)

    def score_samples(self, samples: Sequence[Sample]) -> pd.DataFrame:
        """The scenes that `prepare` gave, for any planner with the same architecture and vocabulary."""
        return _to_table(self._score_samples(samples, None), warn=False)  # or every trial would repeat it

    def _score_samples(self, samples: Sequence[Sample], on_progress: OnProgress) -> list[_Row]:
        chunks = list[list[Sample]]()
        for _, of_log in groupby(samples, _log_of):
            if not chunks or len(chunks[-1]) >= _SCENES_IN_A_LOOK_UP:
                chunks.append([])
            chunks[-1] += of_log
        seconds = _SECONDS_TO_PLAN + (0 if samples[0].sub_scores else _SECONDS_TO_SCORE)
        return self._share_out(self._plan_and_score, chunks, len(samples), seconds, on_progress)

    def score_afresh(self, clips: Sequence[Clip], on_progress: OnProgress = None) -> pd.DataFrame:
        """Scores only the chosen trajectories. A log is read once, for both its inputs and its scores."""
        chunks = split_into_chunks(clips, self._builder.dataset)
        scenes, seconds = sum(len(clip.tokens) for clip in clips), _SECONDS_TO_PLAN + _SECONDS_TO_SCORE
        return _to_table(self._share_out(self._score_logs, chunks, scenes, seconds, on_progress), warn=True)

    def _share_out(
        self,
        function: Callable[[Any], list[_Row]],
        chunks: Sequence[Any],
        scenes: int,
        seconds_each: float,
        on_progress: OnProgress,
    ) -> list[_Row]:
        if on_gpus := uses_gpu(self._planner.architecture):
            gpus = visible_gpus()
            used = gpus[: len(chunks)] if len(gpus) > 1 else []
            others = [share_cores(len(used)) | own for own in divide_gpus(used, len(used))]
        else:
            worth = int(scenes * seconds_each / _SECONDS_WORTH_A_PROCESS)
            others = [share_cores()] * (min(self._config.cores or count_processes(), len(chunks), worth) - 1)
        calls, results, done = {index: (chunk,) for index, chunk in enumerate(chunks)}, {}, 0
        for index, rows in map_in_processes(function, calls, others, also_here=not on_gpus):
            results[index], done = rows, done + len(rows)
            if on_progress:
                on_progress(done, scenes)
        if on_gpus:
            torch.cuda.empty_cache()  # A training in another process may be next on this GPU.
        return [row for index in calls for row in results[index]]

    def _score_logs(self, clips: Sequence[Clip]) -> list[_Row]:
        logs = groupby(clips, lambda clip: clip.log_name)
        return [
            row for _, of_log in logs for row in self._plan_and_score(self._builder.samples(list(of_log)))
        ]

    def _plan_and_score(self, samples: Sequence[Sample]) -> list[_Row]:
        rows = [_Row(sample.token, sample.clip.id, sample.problem or None) for sample in samples]
        if not (usable := [index for index, sample in enumerate(samples) if not sample.problem]):
            return rows
        planned = [samples[index] for index in usable]
        with threads_for(self._planner.architecture):
            candidates, entropies, features = map(np.concatenate, zip(*self._plan(planned), strict=True))
        scored = (self._look_up if planned[0].sub_scores else self._simulate)(planned, candidates)
        for index, result, *planning in zip(usable, scored, entropies.tolist(), features, strict=True):
            rows[index] = _Row(*rows[index][:2], *result, *planning)
        return rows

    def _plan(self, samples: Sequence[Sample]) -> Iterator[tuple[NDArray[Any], ...]]:
        """For each batch: the chosen candidates, the entropies and the features."""
        planner, config = self._planner, self._config
        device, precision = device_for(planner.architecture), config.mixed_precision or planner.precision
        model, size = self._model.to(device), config.scenes_at_once or planner.scenes_at_once
        read, workers = partial(read_batch, architecture=planner.architecture), config.loader_workers
        if (
            workers := look_up(PRESETS, planner.preset, "preset").loader_workers
            if workers is None
            else workers
        ):
            check_shared_memory(size * sum(each.nbytes for each in read(samples[:1]).values()), workers)
        # glibc would return each batch's activations to the system, and fault them in again for the next.
        # Once it has freed a block of this size, it keeps twice as much: see M_MMAP_THRESHOLD in mallopt(3).
        torch.empty(_LARGEST_REUSED_BYTES, dtype=torch.uint8)
        scenes: Any = samples
        loader = DataLoader(scenes, size, collate_fn=read, num_workers=workers, generator=torch.Generator())
        for batch in loader:
            with torch.inference_mode(), autocast(device, precision):
                output = model({name: values.to(device) for name, values in batch.items()})
            results = choose(output, planner.imitation_only), entropy(output), output.features
            yield tuple(each.cpu().numpy() for each in results)

    def _look_up(
        self, samples: Sequence[Sample], candidates: NDArray[Any]
    ) -> Iterator[tuple[str | None, Floats, bool]]:
        records = read_rows([(sample.sub_scores, sample.row) for sample in samples if sample.sub_scores])
        scores = sub_scores.look_up(
            records, candidates, self.vocabulary[candidates], list(map(_log_of, samples))
        )
        for values, has_gap in zip(
            np.column_stack([scores[name] for name in _METRICS]),
            records["route_has_gap"].tolist(),
            strict=True,
        ):
            yield None, values, has_gap

    def _simulate(
        self, samples: Sequence[Sample], candidates: NDArray[Any]
    ) -> Iterator[tuple[str | None, Floats, bool]]:
        jobs = [
            LogJob(
                log,
                [
                    (sample.token, [(np.zeros(1, int), self.vocabulary[None, chosen])])
                    for sample, chosen in pairs
                ],
                True,
            )
            for log, pairs in groupby(zip(samples, candidates, strict=True), lambda pair: _log_of(pair[0]))
        ]
        for result in run_jobs(self._builder.dataset, jobs, threads=1):
            # The log and its map were read before, so the fault may pass, and must not count as a score.
            if "Cannot read the" in (result.failure or ""):
                raise OSError(result.failure)
            values = [scores[name] for _, scores in result.scores for name in _METRICS]
            yield result.failure, np.hstack(values or [_NO_SCORES]), result.route_has_gap


def _log_of(sample: Sample) -> str:
    return sample.clip.log_name


def _to_table(rows: Sequence[_Row], warn: bool) -> pd.DataFrame:
    """`warn` names the scenes whose route has a gap."""
    if all(row.features is None for row in rows):
        raise InputError(f"No scene can be planned for. In {rows[0].token}: {rows[0].reason}")
    warn_of_route_gaps([row.token for row in rows if warn and row.route_has_gap])
    table = pd.DataFrame([row[:3] for row in rows], columns=["token", "clip_id", "reason"], dtype="str")
    table[_METRICS] = np.array([row.scores for row in rows])
    table = table.assign(valid=table["reason"].isna())[SCORE_COLUMNS]
    features = pd.Series([row.features for row in rows], dtype=object)
    return table.assign(entropy=[row.entropy for row in rows], features=features)
