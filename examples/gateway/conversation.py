"""One visitor's files and jobs, in a workspace of their own. No file's contents pass through this process."""

import hashlib
from contextlib import suppress
from itertools import islice
from typing import Any

from sandbox import Outcome, Sandbox
from sluicefs import ExistsError, Gateway, NotFoundError

LIFE = "1h"
MAX_UPLOAD_BYTES = 256 * 2**20
MAX_LISTED = 50


class Conversation:
    def __init__(self, gateway: Gateway, secret: str) -> None:
        """Finds or makes the workspace, and moves its expiry on."""
        self.gateway = gateway
        # Jobs and logs see a workspace's id, so the id must not give the visitor's secret away.
        self.workspace = gateway.workspace(f"chat-{hashlib.sha256(secret.encode()).hexdigest()[:32]}")
        self.fs = self.workspace.fs
        try:
            self.workspace.update(ttl=LIFE)
        except NotFoundError:
            with suppress(ExistsError):
                gateway.create_workspace(self.workspace.id, ttl=LIFE, labels={"app": "code-interpreter"})

    def upload_link(self, name: str) -> str:
        if "/" in name or not name.lower().endswith(".csv"):
            raise ValueError("Choose a file whose name ends in .csv and has no slash.")
        return self.workspace.create_link(f"/input/{name}", "PUT", max_bytes=MAX_UPLOAD_BYTES).url

    def run(self, sandbox: Sandbox, code: str) -> Outcome:
        """A job that succeeds replaces results/, which no job can reach. One that fails leaves it as it was."""
        with sandbox.reserved(self.workspace.id):
            self.fs.write("/input/job.py", code)
            self._remove("/output")
            self.fs.mkdir("/output")
            try:
                outcome = sandbox.run(self.workspace, "/workspace/input/job.py")
                if outcome.succeeded:
                    # Even a job that succeeds can leave half a file, as when one of its processes is killed.
                    for skipped in self.workspace.list_output().skipped:
                        self._remove(skipped.path)
                        outcome.log += f"Left out {skipped.path}: {skipped.reason}.\n"
                    self._remove("/results")
                    self.fs.rename("/output", "/results")
                return outcome
            finally:
                # The gateway keeps an expired workspace for as long as output/ has files that nobody extracted.
                self._remove("/output")

    def state(self) -> dict[str, Any]:
        """What the page shows. The links need no token, and a link to a directory gives its zip."""
        inputs = (entry for entry in self.fs.scandir("/input") if entry.name != "job.py")
        found = self.fs.scandir("/results") if self.fs.exists("/results") else ()
        results = [
            {"name": entry.name, "type": entry.type, "size": entry.size, "url": self._link(f"/results/{entry.name}")}
            for entry in islice(found, MAX_LISTED)
            if entry.type in ("file", "directory")
        ]
        return {
            "inputs": [{"name": entry.name, "size": entry.size} for entry in islice(inputs, MAX_LISTED)],
            "results": results,
            "zip": self._link("/results") if results else None,
            "usage": vars(self.gateway.usage()),
        }

    def _link(self, path: str) -> str:
        return self.workspace.create_link(path, ttl=LIFE).url

    def _remove(self, path: str) -> None:
        with suppress(NotFoundError):
            self.fs.remove(path, recursive=True)
