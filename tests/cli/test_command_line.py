"""Where a list of values ends, and `--version`."""

import tomllib
from pathlib import Path

import pytest

import drivemosaic as dm
from drivemosaic.training import evaluate as planning
from drivemosaic.workflow import pilot as piloting
from drivemosaic.workflow.compare import compare as comparing


class Called(Exception):
    pass


@pytest.fixture
def parsed(run, tmp_path, monkeypatch):
    """The arguments that a command passes on, in a folder with OpenScene roots and plain folders."""

    def stop(*paths, **options):
        path = paths[0] if paths else options.get("drives") or options["domains"]
        clips = paths[2] if paths else None
        raise Called(options | {"path": path and str(path), "clips": [*map(str, clips or ())]})

    for module, name in ((comparing, "compare"), (piloting, "pilot"), (planning, "score_planner")):
        monkeypatch.setattr(module, name, stop)
    for folder in ("drives/navsim_logs", "2024/navsim_logs", "random", "1", "7", "shards.parquet"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "domains.csv").touch()
    monkeypatch.chdir(tmp_path)

    def parse(line):
        command, *words = line.split()
        with pytest.raises(Called) as called:
            run(command, "-o", "out.csv", *words)
        return called.value.args[0]

    return parse


@pytest.mark.parametrize(
    ("line", "path", "option", "values"),
    [
        ("compare --methods default random drives", "drives", "methods", ["default", "random"]),
        ("compare --methods=default random drives", "drives", "methods", ["default", "random"]),
        ("compare --methods default drives --seeds 0 1", "drives", "seeds", [0, 1]),
        ("compare --methods default rand_om drives", "drives", "methods", ["default", "rand_om"]),
        ("compare drives --methods default random", "drives", "methods", ["default", "random"]),
        ("compare --methods default random --json drives", "drives", "methods", ["default", "random"]),
        ("compare --methods default random -- drives", "drives", "methods", ["default", "random"]),
        ("compare --budgets 10 20 2024", "2024", "budgets", [10, 20]),
        ("compare --budgets 10 2024 --jobs 2 drives", "drives", "budgets", [10, 2024]),
        ("compare --seeds=0 1 2024 --sizes 5 7", "2024", "seeds", [0, 1]),
        ("compare --seeds 0 1 data/absent", "data/absent", "seeds", [0, 1]),
        ("pilot --sizes 10 20 7", "7", "sizes", [10, 20]),
        ("pilot --sizes 10,20 domains.csv --seeds 0 1", "domains.csv", "seeds", [0, 1]),
        ("pilot --command --seeds 7", "7", "seeds", None),
        ("score --planner p --clips a.json b.xlsx drives", "drives", "clips", ["a.json", "b.xlsx"]),
        ("score --planner p --clips=a.csv b.json", None, "clips", ["a.csv", "b.json"]),
        ("score --planner p --clips a.csv shards.parquet", None, "clips", ["a.csv", "shards.parquet"]),
        ("score drives --planner p --clips a.csv random", "drives", "clips", ["a.csv", "random"]),
    ],
)
def test_a_list_leaves_the_commands_path_alone(parsed, line, path, option, values):
    arguments = parsed(line)
    assert (arguments["path"], arguments[option]) == (path, values)


def test_a_mistyped_value_is_named(run, tmp_path):
    dm.write_sandbox(tmp_path / "drives", clips=60)
    arguments = ("compare", "-o", tmp_path / "out", "--methods", "default", "rand0m", tmp_path / "drives")
    assert "'rand0m'" in run(*arguments, code=2).stderr
    assert "whole numbers" in run("pilot", tmp_path, "-o", tmp_path, "--sizes", 10, "2O", code=2).stderr


def test_the_version(run):
    version = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]["version"]
    assert (run("--version").stdout, dm.__version__) == (f"drivemosaic {version}\n", version)
