"""Runs a Python file with `sluice run`, where it sees one workspace, this Python's installation and no network."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sluicefs import Workspace

MAX_JOBS = 4
MAX_LOG_BYTES = 20_000


@dataclass
class Outcome:
    succeeded: bool
    log: str


class Sandbox:
    def __init__(self, seconds: int) -> None:
        self._seconds = seconds
        self._lock = threading.Lock()
        self._busy: set[str] = set()
        self._processes: set[subprocess.Popen[bytes]] = set()

    @contextmanager
    def reserved(self, workspace_id: str) -> Iterator[None]:
        with self._lock:
            if workspace_id in self._busy or len(self._busy) == MAX_JOBS:
                raise ValueError("Another job is running. Try again when it has ended.")
            self._busy.add(workspace_id)
        try:
            yield
        finally:
            self._busy.remove(workspace_id)

    def run(self, workspace: Workspace, script: str) -> Outcome:
        # An agent's token reaches one workspace, under its rules. `sluice run` keeps even that outside the sandbox.
        agent = workspace.create_token("job", ttl=self._seconds + 60)
        limits = ["--net", "none", "--timeout", f"{self._seconds}s"]
        process = subprocess.Popen(
            ["sluice", "run", "--session", workspace.url, *limits, "--", sys.executable, "-u", script],
            env=os.environ | {"SLUICE_TOKEN": agent.token},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self._processes.add(process)
        log = b""
        with process:
            while process.stdout and (piece := process.stdout.read(MAX_LOG_BYTES)):
                log = (log + piece)[-MAX_LOG_BYTES:]
        self._processes.remove(process)
        workspace.revoke_token(agent.id)
        ending = f"The job ended with status {process.returncode}." if process.returncode else ""
        return Outcome(process.returncode == 0, log.decode(errors="replace") + ending)

    def close(self) -> None:
        """Ends the jobs, and waits until they have tidied up."""
        while self._busy:
            for process in self._processes.copy():
                process.terminate()
            time.sleep(0.5)
