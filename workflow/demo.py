"""The whole loop on sandbox drives, sized for two cores."""

from contextlib import nullcontext
from pathlib import Path

from ..drives.files import StrPath
from ..sandbox.generate import write_sandbox
from .stages import Progress, check_run_folder
from .whole_run import Run, run

CLIPS, BUDGET = 150, 40
CONFIG = {
    "caption": {"backend": "transformers", "frame_size": 384},
    "cluster": {"k": 4},
    "split": {"base": 0.1, "validation": 0.15, "test": 0.15},
    "pilot": {"sizes": [6, 15]},
}


def demo(output: StrPath = "demo-run", progress: Progress = lambda stage: nullcontext()) -> Run:
    """Generate simulated drives in `output/drives`, and run the whole loop on them in `output`."""
    drives = Path(output, "drives")
    check_run_folder(Path(output))
    with progress("Generating drives") as on_progress:
        write_sandbox(drives, CLIPS, on_progress=on_progress)
    return run(drives, BUDGET, output, config=CONFIG, progress=progress)
