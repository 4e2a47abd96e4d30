"""Sluice's own files on this machine, which are never injected or overwritten."""

import os
import sys


def sluice_home() -> str:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.realpath(os.environ.get("SLUICE_HOME") or os.path.join(state, "sluice"))


def may_be_within(path: str, area: str) -> bool:
    if sys.platform != "linux":
        path, area = path.casefold(), area.casefold()
    return path == area or path.startswith(area + os.sep)
