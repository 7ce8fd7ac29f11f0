"""Find out what is in your drives, and which clips to train on next.

Each name is imported on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .captioning.job import caption as caption
    from .clustering.assignment import Assignment as Assignment
    from .clustering.assignment import assign as assign
    from .clustering.discovery import cluster as cluster
    from .clustering.domains import Domains as Domains
    from .clustering.keywords import keywords as keywords
    from .drives.clips import clips as clips
    from .drives.errors import InputError as InputError
    from .drives.scenes import OpenScene as OpenScene
    from .drives.scenes import Scene as Scene
    from .drives.splits import split as split
    from .drives.tables import read_table as read_table
    from .drives.tables import write_table as write_table
    from .sandbox.generate import write_sandbox as write_sandbox
    from .scoring.explanation import Explanation as Explanation
    from .scoring.explanation import explain as explain
    from .scoring.explanation import explain_scene as explain_scene
    from .scoring.scene_scorer import SceneScorer as SceneScorer
    from .scoring.scene_scorer import score_scene as score_scene
    from .scoring.score_table import score as score
    from .selection.comparison import Comparison as Comparison
    from .selection.forecasting import forecast as forecast
    from .selection.pilot_folder import Pilots as Pilots
    from .selection.result import Selection as Selection
    from .selection.selector import select as select
    from .training.planning import score_planner as score_planner
    from .training.trainer import train as train
    from .workflow.comparing import compare as compare
    from .workflow.demo import demo as demo
    from .workflow.export import export as export
    from .workflow.piloting import pilot as pilot
    from .workflow.report import report as report
    from .workflow.whole_run import Run as Run
    from .workflow.whole_run import run as run

    __version__: str

_MODULES = {
    "caption": "captioning.job",
    "Assignment": "clustering.assignment",
    "assign": "clustering.assignment",
    "cluster": "clustering.discovery",
    "Domains": "clustering.domains",
    "keywords": "clustering.keywords",
    "clips": "drives.clips",
    "InputError": "drives.errors",
    "OpenScene": "drives.scenes",
    "Scene": "drives.scenes",
    "split": "drives.splits",
    "read_table": "drives.tables",
    "write_table": "drives.tables",
    "write_sandbox": "sandbox.generate",
    "Explanation": "scoring.explanation",
    "explain": "scoring.explanation",
    "explain_scene": "scoring.explanation",
    "SceneScorer": "scoring.scene_scorer",
    "score_scene": "scoring.scene_scorer",
    "score": "scoring.score_table",
    "Comparison": "selection.comparison",
    "forecast": "selection.forecasting",
    "Pilots": "selection.pilot_folder",
    "Selection": "selection.result",
    "select": "selection.selector",
    "score_planner": "training.planning",
    "train": "training.trainer",
    "compare": "workflow.comparing",
    "demo": "workflow.demo",
    "export": "workflow.export",
    "pilot": "workflow.piloting",
    "report": "workflow.report",
    "Run": "workflow.whole_run",
    "run": "workflow.whole_run",
}
__all__ = list(_MODULES)  # pyright: ignore[reportUnsupportedDunderAll]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        from importlib.metadata import version

        return version("drivemosaic")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES, "__version__"})
