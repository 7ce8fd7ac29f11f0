"""Time every command and its Python function on a small and a large input, each in a process of its own.

    python benchmarks/every_command.py [--inputs DIR] [WORD...]

`--inputs` keeps the generated inputs for the next time. Words narrow the cases to those that start with one.
"""

import argparse
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from measuring import DRIVEMOSAIC, Cost, measure

USUAL = 32_539
SIZES = {
    "tables": (USUAL // 10, 10 * USUAL),
    "videos": (USUAL // 10, 10 * USUAL),
    "frames": (USUAL // 100, USUAL // 10),
    "logs": (USUAL // 100, USUAL // 10),
    "drives": (20, 200),
}
"""Clips, for each kind of input that `speed_inputs` makes."""


@dataclass(frozen=True)
class Case:
    """Runs among its inputs, and writes only `out/`. `{clips}`, `{tenth}` and `{token}` are filled in."""

    name: str
    inputs: str
    command: str
    function: str
    """Python that does the same job, reading and writing included."""
    changes: str | None = None
    """A folder that the job changes, and so gets a copy of, as `out/`."""


def _cluster(flags: str, arguments: str) -> Case:
    command = f"cluster captions.parquet -o out {flags}"
    return Case(
        f"cluster {flags}".strip(),
        "tables",
        command,
        f"dm.cluster('captions.parquet', {arguments}).save('out')",
    )


def _clips(name: str, inputs: str) -> Case:
    return Case(f"clips, {name}", inputs, "clips fleet -o out/t.parquet", "save(dm.clips('fleet'))")


CASES = [
    Case("--help", "tables", "--help", ""),
    _clips("videos", "videos"),
    _clips("frame folders", "frames"),
    _clips("OpenScene logs", "logs"),
    Case(
        "caption --dry-run",
        "videos",
        "caption fleet -o out/t.parquet --backend transformers --dry-run",
        "dm.caption('fleet', backend='transformers', dry_run=True)",
    ),
    Case(
        "split",
        "tables",
        "split captions.parquet --base 0.03 -o out/t.parquet",
        "save(dm.split('captions.parquet', base=0.03))",
    ),
    _cluster("", ""),
    _cluster("--k auto", "k='auto'"),
    _cluster("--recipe paper", "recipe='paper'"),
    _cluster("--by city", "by='city'"),
    _cluster("--by location", "by='location'"),
    Case("keywords", "tables", "keywords domains", "dm.keywords('domains')"),
    Case("keywords --by city", "tables", "keywords domains --by city", "dm.keywords('domains', by='city')"),
    Case(
        "rename", "tables", "rename out a z", "dm.Domains.load('out').rename('a', 'z').save('out')", "domains"
    ),
    Case(
        "merge", "tables", "merge out a b", "dm.Domains.load('out').merge(['a', 'b']).save('out')", "domains"
    ),
    Case(
        "assign, every clip",
        "tables",
        "assign domains captions.parquet -o out/t.parquet",
        "save(dm.assign('domains', 'captions.parquet').table)",
    ),
    Case(
        "assign --update, a tenth more",
        "tables",
        "assign out new.parquet -o out/t.parquet --update",
        "new = dm.assign('out', 'new.parquet'); save(new.table); new.updated().save('out')",
        "domains",
    ),
    Case("report", "tables", "report domains -o out/r.html", "dm.report('domains', 'out/r.html')"),
    Case(
        "pilot, planning",
        "tables",
        "pilot domains --scores scores.parquet --splits splits.parquet -o out",
        "dm.pilot('domains', 'out', scores='scores.parquet', splits='splits.parquet')",
    ),
    Case("pilot, collecting", "tables", "pilot domains -o out", "dm.pilot('domains', 'out')", "arrived"),
    Case(
        "select, with pilots",
        "tables",
        "select domains --pilots pilots --budget {tenth} -o out/t.parquet",
        "save(dm.select('domains', {tenth}, pilots='pilots').table)",
    ),
    Case(
        "select, scores by token",
        "tables",
        "select domains --scores tokens.parquet --budget {tenth} -o out/t.parquet",
        "save(dm.select('domains', {tenth}, scores='tokens.parquet').table)",
    ),
    Case("forecast", "tables", "forecast pilots --add a=1000", "dm.forecast('pilots', dict(a=1000))"),
    Case(
        "export",
        "tables",
        "export selection.parquet --splits splits.parquet -o out",
        "dm.export('selection.parquet', 'out', splits='splits.parquet')",
    ),
    Case(
        "compare --results",
        "tables",
        "compare --results results.csv -o out",
        "dm.compare(output='out', results='results.csv')",
    ),
    Case("sandbox", "drives", "sandbox -o out --clips {clips}", "dm.write_sandbox('out', {clips})"),
    Case(
        "score --plans",
        "drives",
        "score fleet --plans plans.parquet -o out/t.parquet",
        "save(dm.score('fleet', 'plans.parquet'))",
    ),
    Case(
        "score --planner",
        "drives",
        "score fleet --planner planner --cache out/cache -o out/t.parquet",
        "save(dm.score_planner('fleet', 'planner', cache='out/cache'))",
    ),
    Case("explain", "drives", "explain fleet --token {token}", "dm.explain('fleet', '{token}')"),
    Case(
        "train",
        "drives",
        "train fleet --clips clips.parquet --epochs 1 --vocabulary 128 --cache out/cache -o out/planner",
        "dm.train('fleet', 'clips.parquet', 'out/planner', epochs=1, vocabulary=128, cache='out/cache')",
    ),
    Case(
        "run, again",
        "drives",
        "run fleet --budget {tenth} --config run.toml -o out",
        "dm.run('fleet', {tenth}, 'out', config='run.toml')",
        "run",
    ),
]
_PREAMBLE = "import drivemosaic as dm\ndef save(table): dm.write_table(table, 'out/t.parquet')\n"


def inputs_of(kind: str, clips: int, root: Path) -> Path:
    folder = root / f"{kind}-{clips}"
    if not (folder / "ready").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        measure(
            sys.executable, Path(__file__).resolve().with_name("speed_inputs.py"), kind, clips, cwd=folder
        )
        (folder / "ready").touch()
    return folder


def costs(case: Case, clips: int, folder: Path) -> Iterator[Cost]:
    """Of the command, then of the function."""
    token = (folder / "last-token").read_text() if case.inputs == "drives" else ""
    command, function = (
        text.format(clips=clips, tenth=clips // 10, token=token) for text in (case.command, case.function)
    )
    for process in ([*DRIVEMOSAIC, *shlex.split(command)], [sys.executable, "-c", _PREAMBLE + function]):
        shutil.rmtree(folder / "out", ignore_errors=True)
        if case.changes:
            shutil.copytree(folder / case.changes, folder / "out")
        yield measure(*process, cwd=folder)


def print_table(cases: list[Case], root: Path) -> None:
    print(
        "| Job | Clips | Small: command | function | Large: command | function |\n|---|---|---|---|---|---|"
    )
    for case in cases:
        sizes = SIZES[case.inputs]
        found = [cost for clips in sizes for cost in costs(case, clips, inputs_of(case.inputs, clips, root))]
        cells = [f"`{case.name}`", "{:,} and {:,}".format(*sizes), *map(_cell, found)]
        print(f"| {' | '.join(cells)} |", flush=True)


def _cell(cost: Cost) -> str:
    figures = cost.seconds, cost.cpu_seconds, cost.peak_gb
    return " / ".join(f"{figure:.{1 + (figure < 1)}f}" for figure in figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=Path)
    parser.add_argument("words", nargs="*", default=[""])
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            [c for c in CASES if c.name.startswith(tuple(asked.words))], asked.inputs or Path(scratch)
        )
