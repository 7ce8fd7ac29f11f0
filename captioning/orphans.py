"""End an engine's processes when the job is killed, as they would keep the GPU from the rerun."""

import subprocess
import sys
from collections.abc import Iterable

# Its input ends when the job does, however that ends.
_WATCH = """
import contextlib, os, signal, sys
sys.stdin.read()
for pid in sys.argv[1:]:
    with contextlib.suppress(OSError):
        os.kill(int(pid), signal.SIGTERM)
"""


class OrphanGuard:
    def __init__(self, pids: Iterable[int]) -> None:
        command = [sys.executable, "-I", "-c", _WATCH, *map(str, pids)]
        self._watcher = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)

    def dismiss(self) -> None:
        self._watcher.kill()
        self._watcher.communicate()
