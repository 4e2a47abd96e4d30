import asyncio
import errno
import gzip
import inspect
import io
import os
import pickle
import threading

import pandas
import pytest
from support import MIB, new_id

from sluicefs import AsyncGateway, Gateway, LockedError, QuotaError, SluiceError, StaleError


@pytest.fixture
def fs(workspace):
    return workspace.fs


def test_the_blocking_client_has_every_call_of_the_async_one(server):
    def calls(gateway):
        workspace = gateway.workspace("w")
        parts = [gateway, gateway.webhooks, gateway.tenants, workspace, workspace.fs, workspace.kv, workspace.tools]
        return {
            (index, name.replace("aclose", "close")): callable(value) and inspect.signature(value).parameters
            for index, part in enumerate(parts)
            for name, value in inspect.getmembers(part)
            if not name.startswith("_")
        }

    assert calls(Gateway(server.url, server.token)) == calls(AsyncGateway(server.url, server.token))


def test_every_kind_of_content_is_written_as_its_bytes(fs, tmp_path):
    data = os.urandom(MIB + 9)
    (tmp_path / "plain").write_bytes(b"head" + data)
    (tmp_path / "packed").write_bytes(gzip.compress(data, 1))
    with open(tmp_path / "plain", "rb") as plain, gzip.open(tmp_path / "packed") as packed:
        plain.read(4)
        for content in [data, bytearray(data), io.BytesIO(data), iter([data[:5], b"", data[5:]]), plain, packed]:
            assert fs.write("/scratch/a", content).size == len(data)
            assert fs.read_bytes("/scratch/a") == data
    fs.write("scratch/a", "naïve")
    fs.write("scratch/a", "!", append=True)
    assert fs.read_text("/scratch/a") == "naïve!"
    fs.write("/scratch/a", b"")
    assert fs.read_bytes("/scratch/a") == b""
    with pytest.raises(ValueError, match="`upload` takes a local path"):
        fs.write("/scratch/a", tmp_path / "plain")


def test_a_range_is_cut_as_a_slice_would_be(fs):
    fs.write("/scratch/a", b"0123456789")
    for offset, length in [(0, 3), (4, None), (8, 5), (10, 1), (99, None), (3, 0)]:
        assert fs.read_bytes("/scratch/a", offset=offset, length=length) == b"0123456789"[offset:][:length]
    with pytest.raises(FileNotFoundError):
        fs.read_bytes("/scratch/none", length=0)


def test_any_name_survives_the_trip(fs):
    names = ["a b+c", "50%2F", "q?x#y", "back\\slash", "line\nbreak", "😀", os.fsdecode(b"\xff\xfe"), "..."]
    for name in names:
        fs.write(f"/scratch/{name}", ascii(name))
    assert fs.listdir("/scratch") == sorted(names, key=os.fsencode)
    assert [fs.read_text(f"/scratch/{name}") for name in names] == [ascii(name) for name in names]


def test_no_name_leads_a_request_to_another_route(gateway, workspace):
    for call in [
        lambda: workspace.fs.remove("/scratch/../.."),
        lambda: workspace.kv.delete(".."),
        lambda: workspace.revoke_token(""),
        lambda: gateway.workspace(".."),
    ]:
        with pytest.raises(ValueError, match=r'"(\.\.)?"'):
            call()


def test_the_tree_can_be_changed(fs):
    fs.mkdir("/scratch/d/e", parents=True)
    fs.write("/scratch/d/a", "one two two", mode=0o755)
    assert fs.edit("/scratch/d/a", "two", "2", all=True) == 2
    fs.copy("/scratch/d", "/scratch/c", recursive=True)
    fs.rename("/scratch/c/a", "/scratch/b")
    fs.truncate("/scratch/b", 5)
    fs.symlink("b", "/scratch/soft")
    fs.link("/scratch/b", "/scratch/hard")
    fs.utime("/scratch/b", 86400.5)
    found = fs.stat("/scratch/soft")
    assert (found.type, found.size, found.mode, found.nlink, found.mtime_ms) == ("file", 5, 0o755, 2, 86_400_500)
    fs.chmod("/scratch/b", 0o600)
    fs.rmdir("/scratch/c/e")
    fs.remove("/scratch/d", recursive=True)
    assert [(each.name, each.type, each.target) for each in fs.scandir("/scratch")] == [
        ("b", "file", None),
        ("c", "directory", None),
        ("hard", "file", None),
        ("soft", "symlink", "b"),
    ]
    assert (fs.read_text("/scratch/hard"), fs.stat("/scratch/hard").mode) == ("one 2", 0o600)
    assert [fs.exists(path) for path in ["/scratch/b", "/scratch/d", "/scratch/b/x"]] == [True, False, False]


def test_a_condition_that_fails_changes_nothing(fs):
    old = fs.write("/scratch/a", "1", exclusive=True).etag
    fs.write("/scratch/a", "22", if_match=old)
    for call in [fs.read_bytes, fs.remove, fs.truncate, lambda path, **how: fs.write(path, "3", **how)]:
        with pytest.raises(StaleError):
            call("/scratch/a", if_match=old)
    with pytest.raises(FileExistsError):
        fs.write("/scratch/a", "3", exclusive=True)
    assert fs.read_text("/scratch/a") == "22"


def test_failures_are_the_errors_of_local_files(connect, server, gateway):
    workspace = gateway.create_workspace(new_id(), policy={"quotas": [{"prefix": "/workspace", "bytes": "1MiB"}]})
    agent = connect(server.url, workspace.create_token("coder").token).workspace(workspace.id).fs
    agent.write("/scratch/a", "a")
    workspace.fs.lock("/scratch/a")
    for kind, number, call in [
        (FileNotFoundError, errno.ENOENT, lambda: agent.read_bytes("/scratch/none")),
        (FileNotFoundError, errno.ENOENT, lambda: gateway.workspace("none").fs.exists("/a")),
        (IsADirectoryError, errno.EISDIR, lambda: agent.read_bytes("/scratch")),
        (NotADirectoryError, errno.ENOTDIR, lambda: agent.listdir("/scratch/a")),
        (FileExistsError, errno.EEXIST, lambda: gateway.create_workspace(workspace.id)),
        (PermissionError, errno.EACCES, lambda: agent.write("/input/a", "a")),
        (PermissionError, errno.EACCES, lambda: connect(server.url, "wrong").workspace(workspace.id).info()),
        (QuotaError, errno.EDQUOT, lambda: agent.write("/output/a", bytes(2 * MIB))),
        (LockedError, errno.ENOLCK, lambda: agent.write("/scratch/a", "b")),
    ]:
        with pytest.raises(kind) as caught:
            call()
        assert (caught.value.errno, caught.value.code) == (number, errno.errorcode[number])
    workspace.fs.unlock("/scratch/a")
    agent.write("/scratch/a", "b")


def test_an_error_has_the_gateways_words_and_can_cross_processes(gateway):
    with pytest.raises(SluiceError) as caught:
        gateway.workspace("none").info()
    error = pickle.loads(pickle.dumps(caught.value))
    assert str(error) == "[Errno 2] There is no such workspace. Check its id, and that the token is for it."
    assert (error.detail, len(error.cures), error.status) == ("There is no such workspace.", 1, 404)
    assert error.request_id == caught.value.request_id is not None


def test_a_bad_address_or_token_is_refused_without_being_quoted(connect, server, monkeypatch):
    monkeypatch.setenv("SLUICE_TOKEN", server.token)
    for url, token in [
        ("http://me:secret@127.0.0.1", "t"),
        ("secret", "t"),
        (f"{server.url}/v1/workspaces/secret", "t"),
        (server.url, "secret\n"),
        (server.url, ""),
    ]:
        with pytest.raises(ValueError, match="SLUICE_") as caught:
            connect(url, token)
        assert "secret" not in str(caught.value)


def test_a_download_replaces_the_local_file_only_when_it_is_whole(fs, tmp_path):
    local = tmp_path / "a"
    local.write_text("old")
    local.chmod(0o600)
    with pytest.raises(FileNotFoundError):
        fs.download("/scratch/a", local)
    assert (os.listdir(tmp_path), local.read_text()) == (["a"], "old")
    fs.write("/scratch/a", "new")
    fs.download("/scratch/a", local)
    assert (os.listdir(tmp_path), local.read_text(), local.stat().st_mode & 0o777) == (["a"], "new", 0o600)


@pytest.mark.anyio
async def test_the_blocking_client_works_inside_an_event_loop_as_in_a_notebook(server):
    with Gateway(server.url, server.token) as gateway:
        fs = gateway.create_workspace(new_id()).fs
        fs.write("/scratch/a", bytes(3 * MIB))
        assert sum(map(len, fs.read_stream("/scratch/a"))) == 3 * MIB


@pytest.mark.anyio
async def test_the_async_client_takes_async_streams_and_reads_files_off_the_loop(server):
    async def pieces():
        yield b"a"
        await asyncio.sleep(0)
        yield b"b"

    readers = set()

    class File(io.BytesIO):
        def read(self, size):
            readers.add(threading.current_thread())
            return super().read(size)

    async with AsyncGateway(server.url, server.token) as gateway:
        fs = (await gateway.create_workspace(new_id())).fs
        await asyncio.gather(fs.write("/scratch/a", pieces()), fs.write("/scratch/b", File(b"c")))
        assert [await fs.read_bytes("/scratch/a"), await fs.read_bytes("/scratch/b")] == [b"ab", b"c"]
    assert readers and threading.current_thread() not in readers


@pytest.mark.parametrize("content", [{"key": 1}, pandas.DataFrame({"column": [1]}), [1, 2]])
def test_a_table_is_not_written_as_the_names_of_its_columns(fs, content):
    fs.write("/scratch/a", "old")
    with pytest.raises(ValueError, match="is not a file's content"):
        fs.write("/scratch/a", content)
    assert fs.read_text("/scratch/a") == "old"
