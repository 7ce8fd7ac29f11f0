"""Time a command in a process of its own."""

import os
import subprocess
import sys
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


def measure(*command: object, repeats: int = 1) -> Cost:
    """The quickest of `repeats` runs."""
    costs = []
    for _ in range(repeats):
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"Failed: {command}")
        costs.append(
            Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6)
        )
    return min(costs, key=lambda cost: cost.seconds)


def real_data() -> Path:
    folder = os.environ.get("DRIVEMOSAIC_TEST_DATA")
    if not folder:
        raise SystemExit("Set DRIVEMOSAIC_TEST_DATA to the folder of real test data.")
    return Path(folder)
