"""Run a job's script on this machine, detached from the shell that submitted it.

`start` launches this module as a program, the *runner*, which runs the script once for each task.
"""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from pmaxf.jobs.folder import JobFolder, JobState, read_json, write_json


def start(command: list[str]) -> int:
    """The process id of a command that outlives its caller."""
    silence = subprocess.DEVNULL
    process = subprocess.Popen(command, stdin=silence, stdout=silence, stderr=silence, start_new_session=True)
    threading.Thread(target=process.wait, daemon=True).start()  # a long-lived caller collects no zombies
    return process.pid


def is_alive(pid: int, folder: JobFolder) -> bool:
    """Whether the process exists and is still this job's, for process ids are reused."""
    try:
        words = psutil.Process(pid).cmdline()
    except psutil.Error:
        return False
    # A process that is just starting has no command line yet.
    return not words or any(folder.path.name in word for word in words)


def _run_task(folder: JobFolder, task: int) -> None:
    if folder.cancel_mark.exists():
        return
    with folder.log(task).open("ab") as log:
        code = subprocess.run(["bash", folder.script, str(task)], stdout=log, stderr=log).returncode
    if not read_json(folder.report(task)).get("final"):
        reason = f"its script ended with exit code {code}"
        write_json(folder.verdict(task), {"state": JobState.FAILED, "reason": reason})


if __name__ == "__main__":
    path, tasks, at_once = sys.argv[1:]
    with ThreadPoolExecutor(int(at_once)) as pool:
        for number in range(int(tasks)):
            pool.submit(_run_task, JobFolder(Path(path)), number)
