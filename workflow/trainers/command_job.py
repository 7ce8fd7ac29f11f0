"""Runs one trial's command and records how it ended: `python command_job.py JOB_FILE CALLER COMMAND...`.

It is a process of its own, so the record is made even if drivemosaic has been killed meanwhile.
"""

import json
import os
import subprocess
import sys
from pathlib import Path


def record(job: Path, **fields: object) -> None:
    """Replace the job file. Its `state` is "running", then "submitted" after exit status 0, or "failed"."""
    draft = job.with_name(f".{job.name}")
    draft.write_text(json.dumps(fields))
    draft.replace(job)


def main(job: Path, caller: str, command: list[str]) -> None:
    record(job, state="running", pid=os.getpid(), caller=caller)
    try:
        status = subprocess.call(command)
        ending = f"was ended by signal {-status}" if status < 0 else f"exited with {status}"
        reason = f"its command {ending}." if status else None
    except OSError as error:
        reason = f"{command[0]} cannot be started ({error.strerror}). Does it begin with a #! line?"
    record(job, state="failed" if reason else "submitted", reason=reason)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
