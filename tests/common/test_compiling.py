"""The disk cache, tried on a small package that is laid out as this one is."""

import os
import shutil
import subprocess
import sys

import pytest

from drivemosaic.common import compiling

OUTER = """
from ..common.compiling import entry_point
from .rules.inner import constant

@entry_point
def answer(values):
    return values[0] + constant()
"""
INNER = """
from ...common.compiling import inlined
from ...drives.constants import OFFSET

@inlined
def constant():
    return {} + OFFSET
"""
SCRIPT = """
import logging, numpy
logging.basicConfig(level="INFO")
from toy.scoring.outer import answer
print(answer(numpy.ones(1)), len(answer.stats.cache_hits))
"""


@pytest.fixture
def toy(tmp_path):
    toy = tmp_path / "toy"
    for folder in ("common", "drives", "scoring/rules"):
        (toy / folder).mkdir(parents=True)
    shutil.copy(compiling.__file__, toy / "common")
    (toy / "drives/constants.py").write_text("OFFSET = 0")
    (toy / "scoring/outer.py").write_text(OUTER)
    (toy / "scoring/rules/inner.py").write_text(INNER.format(1))
    return toy


def call(toy, user_cache):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"XDG_CACHE_HOME": str(user_cache), "HOME": str(user_cache)}
    command = [sys.executable, "-B", "-c", SCRIPT]
    return subprocess.run(
        command, cwd=toy.parent, env=environment, capture_output=True, text=True, check=True
    )


def test_the_cache_is_used_until_a_sub_folder_or_a_lower_layer_changes(toy, tmp_path):
    first, second = call(toy, tmp_path), call(toy, tmp_path)
    assert (first.stdout, first.stderr.count("Compiling")) == ("2.0 0\n", 1)
    assert (second.stdout, second.stderr) == ("2.0 1\n", "")
    (toy / "scoring/rules/inner.py").write_text(INNER.format(5))
    assert call(toy, tmp_path).stdout == "6.0 0\n"
    (toy / "drives/constants.py").write_text("OFFSET = 10")
    assert call(toy, tmp_path).stdout == "16.0 0\n"


def test_starting_numba_spares_scipys_linear_algebra_and_leaves_it_importable():
    script = "import sys; from drivemosaic.common.compiling import start_numba; start_numba()"
    script += "; assert 'scipy.linalg' not in sys.modules; import scipy.linalg.cython_blas"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_unwritable_install_uses_the_users_cache_or_none(toy, tmp_path):
    blocked = toy / "scoring/__pycache__"
    blocked.touch()  # A file in the way stops even root, which permissions would not.
    assert [call(toy, tmp_path).stdout for _ in range(2)] == ["2.0 0\n", "2.0 1\n"]
    uncached = call(toy, blocked)
    assert uncached.stdout == "2.0 0\n"
    assert "NUMBA_CACHE_DIR" in uncached.stderr
