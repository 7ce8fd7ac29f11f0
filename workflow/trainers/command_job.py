"""Runs one trial's command and records how it ended: `python command_job.py JOB_FILE CALLER COMMAND...`.

It is a process of its own, so the record is made even if drivemosaic has been killed meanwhile.
"""

import json
import os
import subprocess
import sys
from pathlib import Path


def record(job: Path, **fields: object) -> None:
    draft = job.with_name(f".{job.name}")
    draft.write_text(json.dumps(fields))
    draft.replace(job)


def main(job: Path, caller: str, command: list[str]) -> None:
    record(job, state="running", pid=os.getpid(), caller=caller)
    try:
        status = subprocess.call(command)
        reason = f"its command exited with {status}." if status else None
    except OSError as error:
        reason = f"{command[0]} cannot be started ({error.strerror}). Does it begin with a #! line?"
    record(job, state="failed" if reason else "submitted", reason=reason)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
