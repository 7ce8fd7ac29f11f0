"""The `demo` command."""

from pathlib import Path

from . import options
from .domains import keywords
from .selection import print_selection
from .terminal import progress


def demo(output: options.OutputFolder = Path("demo-run")) -> None:
    """Draw a few drives, then caption them, find their domains and select clips, all on a CPU."""
    from ..workflow.demo import run_demo

    with progress("Captioning") as on_progress:
        selection = run_demo(output, on_progress)
    keywords(output / "domains")
    print()
    print_selection(selection)
    print(f"\nThe drives are drawings. Open {output / 'report.html'}; the tables are beside it.")
