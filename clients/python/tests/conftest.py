import shutil
from pathlib import Path

import pytest
from support import Proxy, clients, minio, new_id, serving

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


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with serving(SLUICE, tmp_path_factory.mktemp("gateway"), "--webhook-network", "127.0.0.0/8") as running:
        yield running


@pytest.fixture(scope="session")
def server_on_minio(tmp_path_factory):
    with (
        minio(SLUICE[0], ROOT) as (bucket, env),
        serving(SLUICE, tmp_path_factory.mktemp("gateway"), "--blobs", bucket, env=env) as running,
    ):
        yield running


@pytest.fixture(params=["sync", "async"])
def connect(request):
    """Makes clients. A test that uses it runs once on Gateway, and once on AsyncGateway."""
    with clients(request.param) as make:
        yield make


@pytest.fixture
def gateway(connect, server):
    return connect(server.url, server.token)


@pytest.fixture
def workspace(gateway):
    return gateway.create_workspace(new_id())


@pytest.fixture
def proxy():
    with Proxy() as running:
        yield running
