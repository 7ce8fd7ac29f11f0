import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path
from shutil import copytree, ignore_patterns

import pandas as pd
import pytest
from made_up import captions, domains

import drivemosaic as dm

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("call", "cause", "fix"),
    [
        ("cluster absent.csv -o out", "absent.csv does not exist", "Check the path"),
        ("cluster domains.csv -o out", "No column 'caption'", "--caption-column"),
        ("cluster captions.csv --by town -o out", "no column 'town'", "--metadata"),
        ("cluster captions.csv --k many -o out", "'many'", "auto"),
        ("cluster captions.csv -o out.csv", "is a file", "another output"),
        ("keywords absent", "do not exist", "run `cluster`"),
        ("caption empty -o new.csv", "No clips found", "Give videos"),
        ("clips absent -o out.csv", "does not exist", "Give a video"),
        ("select domains.csv --budget 21 -o out.csv", "above the pool's 20 clips", "Lower --budget"),
        ("select domains.csv --budget 0 -o out.csv", "budget is 0", "at least 1"),
        (
            "select domains.csv --budget 2 --scores others.csv -o out.csv",
            "No score in others.csv matches",
            "--id-column",
        ),
        ("select domains.csv --budget 2 --method best -o out.csv", "no method 'best'", "paper"),
        ("select domains.csv --budget 2 -o domains.csv", "also an input", "another output"),
        ("select domains.csv --budget 2 -o out.xlsx", "Cannot write", ".csv"),
        ("pilot domains.csv --scores others.csv -o out", "No score in others.csv matches", "--id-column"),
        ("split captions.csv --base 999 -o out.csv", "leaves no pool", "Lower --base"),
    ],
)
def test_a_mistake_gives_one_message_and_touches_nothing(run, tmp_path, monkeypatch, call, cause, fix):
    monkeypatch.chdir(tmp_path)
    captions().to_csv("captions.csv")
    domains(a=20)[0].to_csv("domains.csv")
    domains(z=20)[1].to_csv("others.csv")
    Path("out.csv").write_text("clip_id\nearlier\n")
    Path("empty").mkdir()
    dm.cluster(captions(), by="city").save("out")

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = files()
    printed = run(*call.split(), code=2)
    (message,) = printed.stderr.splitlines()
    assert cause in message and fix in message
    assert not printed.stdout and files() == before


def test_users_text_is_not_markup_in_the_terminal(run, tmp_path):
    table = pd.DataFrame({"clip_id": ["a"], "city": ["[/bold]x"], "caption": ["wet \x1b[2Jroad"]})
    dm.cluster(table, by="city").save(tmp_path)
    printed = run("keywords", tmp_path).stdout
    assert "[/bold]x" in printed and "\x1b" not in printed


@pytest.mark.parametrize(
    ("call", "unwanted"),
    [
        (["--help"], {"numpy", "pandas"}),
        (["keywords", "d"], {"numpy", "pandas"}),
        (["select", "d", "--budget", "2", "-o", "s.csv"], {"torch", "sklearn", "numba"}),
    ],
)
def test_quick_commands_import_nothing_heavy(tmp_path, call, unwanted):
    dm.cluster(captions(), by="city").save(tmp_path / "d")
    command = [sys.executable, "-X", "importtime", "-m", "drivemosaic", *call]
    log = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "typer" in imported and not imported & unwanted


def test_every_public_name_resolves():
    assert [getattr(dm, name).__name__ for name in dm.__all__] == dm.__all__


def test_every_source_folder_is_packaged():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    tops = [
        path for path in ROOT.glob("[!.]*/") if path.name not in ("tests", "benchmarks", "notebooks", "build")
    ]
    folders = {file.parent.relative_to(ROOT) for top in tops for file in top.rglob("*.py")}
    assert set(listed) == {"drivemosaic", *(".".join(["drivemosaic", *folder.parts]) for folder in folders)}


def test_the_wheel_holds_one_package_with_its_assets(tmp_path):
    source = copytree(
        ROOT, tmp_path / "source", ignore=ignore_patterns(".*", "build", "*.egg-info", "demo-run")
    )
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    names = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    assert {name.split("/")[0].split("-")[0] for name in names} == {"drivemosaic"}
    assets = {f"drivemosaic/workflow/report/{file.name}" for file in (ROOT / "workflow/report").glob("*.*")}
    assert assets | {"drivemosaic/py.typed", "drivemosaic/__init__.pyi"} <= set(names)
