"""The disk cache, tried on a two-file package that is compiled as `scoring/` is."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from drivemosaic.scoring import compiling

OUTER = """
from .compiling import entry_point
from .inner import constant

@entry_point
def answer(values):
    return values[0] + constant()
"""
INNER = """
from drives.constants import OFFSET
from .compiling import inlined

@inlined
def constant():
    return {} + OFFSET
"""
SCRIPT = "import numpy; from toy.outer import answer as f; print(f(numpy.ones(1)), len(f.stats.cache_hits))"


@pytest.fixture
def toy(tmp_path):
    (tmp_path / "toy").mkdir()
    (tmp_path / "drives").mkdir()
    (tmp_path / "drives" / "constants.py").write_text("OFFSET = 0")
    source = Path(compiling.__file__).read_text().replace("from ..", "from drivemosaic.")
    (tmp_path / "toy" / "compiling.py").write_text(source)
    (tmp_path / "toy" / "outer.py").write_text(OUTER)
    (tmp_path / "toy" / "inner.py").write_text(INNER.format(1))
    return tmp_path / "toy"


def call(toy, user_cache):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"XDG_CACHE_HOME": str(user_cache), "HOME": str(user_cache)}
    command = [sys.executable, "-B", "-c", SCRIPT]
    return subprocess.run(
        command, cwd=toy.parent, env=environment, capture_output=True, text=True, check=True
    )


def test_the_cache_is_used_until_a_called_file_changes(toy, tmp_path):
    assert [call(toy, tmp_path).stdout for _ in range(2)] == ["2.0 0\n", "2.0 1\n"]
    (toy / "inner.py").write_text(INNER.format(5))
    assert call(toy, tmp_path).stdout == "6.0 0\n"
    (tmp_path / "drives" / "constants.py").write_text("OFFSET = 10")
    assert call(toy, tmp_path).stdout == "16.0 0\n"


def test_an_unwritable_install_uses_the_users_cache_or_none(toy, tmp_path):
    blocked = toy / "__pycache__"
    blocked.touch()  # A file in the way stops even root, which permissions would not.
    assert [call(toy, tmp_path).stdout for _ in range(2)] == ["2.0 0\n", "2.0 1\n"]
    uncached = call(toy, blocked)
    assert uncached.stdout == "2.0 0\n"
    assert "NUMBA_CACHE_DIR" in uncached.stderr
