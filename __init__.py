"""Find out what is in your drives, and which clips to train on next.

Each name is imported on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .captioning.job import caption as caption
    from .clustering.assign import Assignment as Assignment
    from .clustering.assign import assign as assign
    from .clustering.cluster import cluster as cluster
    from .clustering.domains import Domains as Domains
    from .clustering.keywords.summary import keywords as keywords
    from .common.errors import InputError as InputError
    from .drives.clips import clips as clips
    from .drives.openscene.dataset import OpenScene as OpenScene
    from .drives.scene import Scene as Scene
    from .drives.splits import split as split
    from .sandbox.generate import write_sandbox as write_sandbox
    from .scoring.explain.explanation import Explanation as Explanation
    from .scoring.explain.explanation import explain as explain
    from .scoring.explain.explanation import explain_scene as explain_scene
    from .scoring.score_table import score as score
    from .scoring.scorer import SceneScorer as SceneScorer
    from .scoring.scorer import score_scene as score_scene
    from .selection.evaluation.comparison import Comparison as Comparison
    from .selection.forecast import forecast as forecast
    from .selection.pilots.folder import Pilots as Pilots
    from .selection.result import Selection as Selection
    from .selection.select import select as select
    from .tables.io import read_table as read_table
    from .tables.io import write_table as write_table
    from .training.evaluate import score_planner as score_planner
    from .training.train import train as train
    from .workflow.compare.compare import compare as compare
    from .workflow.export import export as export
    from .workflow.pilots.pilot import pilot as pilot
    from .workflow.report.page import report as report
    from .workflow.run.run import Run as Run
    from .workflow.run.run import demo as demo
    from .workflow.run.run import run as run

    __version__: str

_MODULES = {
    "caption": "captioning.job",
    "Assignment": "clustering.assign",
    "assign": "clustering.assign",
    "cluster": "clustering.cluster",
    "Domains": "clustering.domains",
    "keywords": "clustering.keywords.summary",
    "clips": "drives.clips",
    "InputError": "common.errors",
    "OpenScene": "drives.openscene.dataset",
    "Scene": "drives.scene",
    "split": "drives.splits",
    "read_table": "tables.io",
    "write_table": "tables.io",
    "write_sandbox": "sandbox.generate",
    "Explanation": "scoring.explain.explanation",
    "explain": "scoring.explain.explanation",
    "explain_scene": "scoring.explain.explanation",
    "SceneScorer": "scoring.scorer",
    "score_scene": "scoring.scorer",
    "score": "scoring.score_table",
    "Comparison": "selection.evaluation.comparison",
    "forecast": "selection.forecast",
    "Pilots": "selection.pilots.folder",
    "Selection": "selection.result",
    "select": "selection.select",
    "score_planner": "training.evaluate",
    "train": "training.train",
    "compare": "workflow.compare.compare",
    "demo": "workflow.run.run",
    "export": "workflow.export",
    "pilot": "workflow.pilots.pilot",
    "report": "workflow.report.page",
    "Run": "workflow.run.run",
    "run": "workflow.run.run",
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
