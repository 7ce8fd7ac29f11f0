"""Time a command in a process of its own."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

DRIVEMOSAIC = (sys.executable, "-m", "drivemosaic")


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_gb: float

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s  {self.cpu_seconds:6.2f} CPU s  {self.peak_gb:5.2f} GB"


def measure(*command: object, repeats: int = 1, cwd: Path | None = None) -> Cost:
    """The quickest of `repeats` runs. A child's peak memory starts at its parent's, so keep that small."""
    return min((_cost(list(map(str, command)), cwd) for _ in range(repeats)), key=lambda cost: cost.seconds)


def _cost(command: list[str], cwd: Path | None) -> Cost:
    with tempfile.TemporaryFile("w+") as messages:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=messages, cwd=cwd)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            messages.seek(0)
            raise SystemExit(f"{messages.read()}Failed: {command}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6)


def real_data() -> Path:
    folder = os.environ.get("DRIVEMOSAIC_TEST_DATA")
    if not folder:
        raise SystemExit("Set DRIVEMOSAIC_TEST_DATA to the folder of real test data.")
    return Path(folder)
