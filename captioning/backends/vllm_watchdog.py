"""The main module of vLLM's spawned processes, in place of the user's script.

Each ends itself when its parent does, so a job that is killed, even while the model loads, frees the GPUs.
"""

import multiprocessing
import os
import signal
import threading
import time


def _end_with_parent() -> None:
    # This module is imported a moment before the process learns of its parent.
    while not (parent := multiprocessing.parent_process()):
        time.sleep(0.1)
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__mp_main__":
    threading.Thread(target=_end_with_parent, name="watchdog", daemon=True).start()
