import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
# The built command, as a list of arguments.
SLUICE = [shutil.which("node") or "node", str(ROOT / "dist/cli/main.js")]


@pytest.fixture(scope="session")
def sluice():
    return SLUICE


@pytest.fixture
def anyio_backend():
    """Tests marked `pytest.mark.anyio` run on asyncio."""
    return "asyncio"
