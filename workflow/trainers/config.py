"""The options that choose a trainer, which `pilot`, `run` and `compare` share."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ...common.config import Config, Count
from ...common.errors import InputError
from ...drives.dataset import Dataset
from .base import Trainer
from .command import CommandTrainer, FunctionTrainer
from .workers import Workers


class TrainerConfig(Config):
    command: str | None = None
    trainer: Any = None
    jobs: Count | None = None
    ray: bool = False
    resubmit: bool = False
    score_column: str = "score"
    lower_is_better: bool = False

    @property
    def has_own_trainer(self) -> bool:
        return self.command is not None or self.trainer is not None

    @property
    def scoring(self) -> dict[str, Any]:
        """The options of `select` and `pilot` that say how to read the trainer's scores."""
        return {"score_column": self.score_column, "lower_is_better": self.lower_is_better}

    def choose_trainer(
        self, drives: object, fine_tuning: Mapping[str, Any], base_training: Mapping[str, Any] = {}
    ) -> Trainer | None:
        """The user's, or else Hydra-MDP with these options of `train`, if the drives are a `Dataset`."""
        if self.has_own_trainer:
            if given := [*fine_tuning, *base_training]:
                raise InputError(f"`{given[0]}=` is for Hydra-MDP, not for your own trainer. Leave it out.")
            return self._own_trainer()
        if not isinstance(drives, Dataset):
            return None
        if self.lower_is_better or self.score_column != "score":
            raise InputError(
                "Hydra-MDP is judged by EPDMS. Leave out `score_column=` and `lower_is_better=True`."
            )
        from .hydra import HydraTrainer  # It loads torch.

        return HydraTrainer(drives, fine_tuning, base_training)

    def start_workers(self, folder: Path) -> AbstractContextManager[Workers]:
        """A context manager. `folder` is the output, which a cluster's machines must share."""
        if not self.ray:
            return closing(Workers(self.jobs))
        if not find_spec("ray"):
            raise InputError("`ray=True` needs Ray. Install it with: pip install 'drivemosaic[ray]'")
        from .ray_workers import RayWorkers

        return closing(RayWorkers(self.jobs, folder))

    def check_planner(self, planner: object) -> None:
        if planner and self.has_own_trainer and not isinstance(self.trainer, Trainer):
            raise InputError("A command or function loads its own base planner. Leave out `planner=`.")

    def _own_trainer(self) -> Trainer:
        if self.command is not None:
            if self.trainer is not None:
                raise InputError("Both `command=` and `trainer=` are given. Keep the one that you want.")
            return CommandTrainer(self.command, self.resubmit)
        if isinstance(self.trainer, Trainer):
            return self.trainer
        if isinstance(self.trainer, str):
            raise InputError("`trainer=` takes a function or a Trainer. Give a command line as `command=`.")
        if isinstance(self.trainer, type) or not callable(self.trainer):
            raise InputError("`trainer=` takes a function, or an instance of a subclass of Trainer.")
        return FunctionTrainer(self.trainer)
