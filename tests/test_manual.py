"""What the manual tells a user to type exists: its commands, flags, functions, keywords and links."""

import ast
import inspect
import re
import shlex
import textwrap
from pathlib import Path

import pytest
import typer

import drivemosaic as dm
from drivemosaic.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = typer.main.get_command(app).commands


def blocks(*languages):
    for page in PAGES:
        for language, block in re.findall(r"```(\w*)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
            if language in languages:
                yield page.name, textwrap.dedent(block)


def test_every_command_of_the_manual_takes_its_flags():
    shown, unknown = set(), []
    for page, block in blocks("sh", ""):
        for line in re.findall(r"^\s*drivemosaic (\w.*)", block.replace("\\\n", " "), re.MULTILINE):
            name, *words = shlex.split(line, comments=True)
            flags = {flag for each in COMMANDS[name].params for flag in (*each.opts, *each.secondary_opts)}
            used = {word.partition("=")[0] for word in words if re.match(r"--\w|-\w$", word)}
            unknown += [(page, name, flag) for flag in used - flags]
            shown.add(name)
    assert shown and unknown == []


def test_every_call_of_the_manual_fits_its_function():
    calls = [
        (page, node)
        for page, block in blocks("python")
        for node in ast.walk(ast.parse(block))
        if isinstance(node, ast.Call) and re.fullmatch(r"(dm|drivemosaic)\.\w+", ast.unparse(node.func))
    ]
    misfits = []
    for page, call in calls:
        keywords = {keyword.arg: None for keyword in call.keywords if keyword.arg}
        try:
            inspect.signature(getattr(dm, call.func.attr)).bind_partial(*call.args, **keywords)
        except (AttributeError, TypeError) as error:
            misfits.append((page, ast.unparse(call), str(error)))
    assert calls and misfits == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).strip().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text("utf-8")):
        file, _, anchor = link.partition("#")
        target = page.parent / (file or page.name)
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
