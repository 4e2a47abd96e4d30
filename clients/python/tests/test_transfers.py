"""Large files and retries, through a proxy that loses and cuts what the real servers send."""

import asyncio
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import httpx
import pytest
from support import MIB, new_id

from sluicefs import AsyncGateway, Gateway, StaleError

DATA = os.urandom(17 * MIB)


@pytest.fixture(params=["server", "server_on_minio"])
def any_server(request):
    return request.getfixturevalue(request.param)


def is_for_blobs(exchange):
    return "/v1/workspaces" not in exchange.url


def used_bytes(info):
    return max(quota.used_bytes for quota in info.quotas)


def test_a_large_file_goes_around_the_gateway_without_the_token_and_resumes(connect, any_server, proxy, tmp_path):
    fs = connect(any_server.url, any_server.token, through=proxy).create_workspace(new_id()).fs

    def blob_requests(method):
        return [each for each in proxy.seen if is_for_blobs(each) and each.method == method]

    def refuse_last_part_once(exchange):
        is_last = [each for each in blob_requests("PUT") if each.headers["content-length"] == str(MIB)] == [exchange]
        exchange.status = 403 if is_last else 0

    def cut_first_download(exchange):
        if blob_requests("GET") == [exchange]:
            exchange.cut_after = 5 * MIB

    proxy.before, proxy.after = refuse_last_part_once, cut_first_download
    (tmp_path / "up").write_bytes(DATA)
    sent, received = [], []
    assert fs.upload(tmp_path / "up", "/output/a", on_progress=lambda *told: sent.append(told)).size == len(DATA)
    fs.download("/output/a", tmp_path / "down", on_progress=lambda *told: received.append(told))

    assert (tmp_path / "down").read_bytes() == DATA
    # The async client gives up the part that is under way beside the refused one.
    assert sorted(int(each.headers["content-length"]) // MIB for each in blob_requests("PUT")) in (
        [1, 1, 8, 8],
        [1, 1, 8, 8, 8],
    )
    assert [each.headers.get("range") for each in blob_requests("GET")] == [None, f"bytes={5 * MIB}-"]
    assert fs.read_bytes("/output/a", offset=9 * MIB, length=7) == DATA[9 * MIB :][:7]
    assert not [each for each in proxy.seen if is_for_blobs(each) and any_server.token in repr(each.headers) + each.url]
    for told in sent, received:
        assert told == sorted(told) and told[-1] == (len(DATA), len(DATA))


def test_no_signature_reaches_the_log_and_other_requests_keep_their_query(connect, any_server, caplog):
    fs = connect(any_server.url, any_server.token).create_workspace(new_id()).fs
    with caplog.at_level("INFO"):
        fs.write("/output/a", DATA)
        assert fs.read_bytes("/output/a") == DATA
        httpx.get(f"{any_server.url}/healthz?mine=1")
    around = [line for line in caplog.messages if "/v1/workspaces" not in line]
    assert [line.split()[2] for line in around] == ["PUT", "PUT", "PUT", "GET", "GET"]
    assert ["?" in line for line in around] == [False, False, False, False, True]


def test_a_large_stream_and_a_large_append_arrive_whole(workspace):
    workspace.fs.write("/scratch/a", (DATA[at : at + MIB] for at in range(0, 9 * MIB, MIB)))
    workspace.fs.write("/scratch/b", DATA[: 5 * MIB], append=True, exclusive=True)
    assert workspace.fs.read_bytes("/scratch/a") == DATA[: 9 * MIB]
    assert workspace.fs.read_bytes("/scratch/b") == DATA[: 5 * MIB]
    with pytest.raises(FileExistsError):
        workspace.fs.write("/scratch/b", DATA[: 3 * MIB], exclusive=True)


def test_a_download_never_joins_two_versions(connect, server, workspace, proxy):
    workspace.fs.write("/scratch/a", DATA[:MIB])

    def cut_and_replace(exchange):
        if exchange.status == 200:
            exchange.cut_after = MIB // 2
            workspace.fs.write("/scratch/a", bytes(MIB))

    proxy.after = cut_and_replace
    with pytest.raises(StaleError):
        connect(server.url, server.token, through=proxy).workspace(workspace.id).fs.read_bytes("/scratch/a")


def test_a_file_that_changes_during_its_upload_is_not_stored_and_costs_no_quota(workspace, tmp_path):
    local = tmp_path / "a"
    local.write_bytes(DATA[: 3 * MIB])
    before = used_bytes(workspace.info())
    with pytest.raises(StaleError, match="changed while it was read"):
        workspace.fs.upload(local, "/output/a", on_progress=lambda *_: os.truncate(local, 4 * MIB))
    assert (workspace.fs.listdir("/output"), used_bytes(workspace.info())) == ([], before)


@pytest.mark.anyio
async def test_a_cancelled_upload_leaves_no_task_and_costs_no_quota(server):
    async with AsyncGateway(server.url, server.token) as gateway:
        workspace = await gateway.create_workspace(new_id())
        before = used_bytes(await workspace.info()), asyncio.all_tasks()
        task = asyncio.create_task(
            workspace.fs.write("/output/a", DATA, on_progress=lambda sent, _: sent and task.cancel())
        )
        with pytest.raises(asyncio.CancelledError):
            await task
        assert (used_bytes(await workspace.info()), asyncio.all_tasks()) == before


def test_a_change_whose_answer_is_lost_has_one_effect(connect, server, proxy):
    def lose_first_answer(exchange):
        keys = [each.headers.get("idempotency-key") for each in proxy.seen]
        if keys[-1] and keys.count(keys[-1]) == 1:
            exchange.cut_after = 0

    proxy.after = lose_first_answer
    workspace = connect(server.url, server.token, through=proxy).create_workspace(new_id())
    workspace.fs.write("/scratch/a", "once", append=True)
    workspace.fs.rename("/scratch/a", "/scratch/b")
    assert workspace.fs.read_text("/scratch/b") == "once"
    assert [each.method for each in proxy.seen if each.cut_after == 0] == ["POST", "PUT", "POST"]
    proxy.after = lambda exchange: setattr(exchange, "cut_after", 0 if exchange.status == 204 else None)
    workspace.delete()
    assert [each.status for each in proxy.seen[-2:]] == [204, 404]
    with pytest.raises(FileNotFoundError):
        workspace.delete()


def test_a_busy_gateway_is_asked_again_as_often_as_allowed(connect, server, proxy):
    def busy(exchange):
        exchange.status, exchange.answer_headers = 429, {"retry-after": "0"}

    proxy.before = busy
    with pytest.raises(ConnectionError) as caught:
        connect(server.url, server.token, through=proxy, retries=1).workspace("w").info()
    assert (caught.value.status, caught.value.retry_after, len(proxy.seen)) == (429, 0, 2)


def test_an_address_that_never_answered_is_given_up(connect):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"{url} did not answer.*Check the address"):
            connect(url, "token").workspace("w").info()


def test_a_redirect_is_not_followed_with_the_token(connect, server, proxy):
    def redirect(exchange):
        exchange.status, exchange.answer_headers = 302, {"location": f"{server.url}/healthz"}

    proxy.before = redirect
    with pytest.raises(OSError, match="is a redirect"):
        connect(server.url, server.token, through=proxy).workspace("w").info()
    assert len(proxy.seen) == 1


def test_a_watcher_misses_nothing_when_its_connection_breaks(connect, server, workspace, proxy):
    with connect(server.url, server.token, through=proxy).workspace(workspace.id).fs.watch("/output") as events:
        workspace.fs.mkdir("/scratch/elsewhere")
        workspace.fs.mkdir("/output/a\u2028")
        workspace.fs.rename("/output/a\u2028", "/output/b")
        seen = [next(events), next(events)]
    assert [(each.op, each.path, each.to) for each in seen] == [
        ("mkdir", "/output/a\u2028", None),
        ("rename", "/output/a\u2028", "/output/b"),
    ]
    assert (len(proxy.seen), list(events)) == (3, [])


@pytest.mark.anyio
async def test_a_watcher_goes_on_after_a_timeout(server):
    async with AsyncGateway(server.url, server.token) as gateway:
        fs = (await gateway.create_workspace(new_id())).fs
        async with fs.watch("/output") as events:
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(anext(events), 0.01)
            await fs.mkdir("/output/a")
            assert (await anext(events)).path == "/output/a"


@pytest.mark.anyio
async def test_a_cancelled_upload_does_not_wait_for_a_gateway_that_hangs(server, proxy):
    is_over = threading.Event()
    proxy.before = lambda exchange: exchange.method == "DELETE" and is_over.wait()
    async with httpx.AsyncClient(proxy=proxy.url) as client:
        fs = (await AsyncGateway(server.url, server.token, client=client).create_workspace(new_id())).fs
        upload = asyncio.create_task(fs.write("/scratch/a", DATA, on_progress=lambda *_: upload.cancel()))
        await asyncio.wait([upload], timeout=30)
        is_over.set()
        assert upload.cancelled()


def test_closing_a_subscription_wakes_the_thread_that_reads_it(server):
    with Gateway(server.url, server.token, retries=0) as gateway, ThreadPoolExecutor() as pool:
        with gateway.create_workspace(new_id()).fs.watch() as changes:
            reading = pool.submit(list, changes)
            assert not wait([reading], 0.2).done
        # A heartbeat would wake it after 15 seconds.
        assert reading.result(10) == []


def test_a_forked_process_does_not_share_its_parents_connections(server):
    """Two processes on one connection read each other's answers."""
    script = """
import os, sluicefs
gateway = sluicefs.Gateway()
def port():
    response = gateway._inner._transport.runtime.client.get(gateway.url + "/healthz")
    return response.extensions["network_stream"].get_extra_info("client_addr")[1]
first = port()
if os.fork() == 0:
    print(port() == first, flush=True)
    gateway.close()
    os._exit(0)
os.wait()
print(port() == first)"""
    env = {"SLUICE_URL": server.url, "SLUICE_TOKEN": server.token, "PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True).split() == ["False", "True"]
