"""A local workspace's calls."""

import asyncio
import json
import math
import os
import pickle
import shlex
import sqlite3
import subprocess
import tracemalloc
from pathlib import Path, PurePosixPath

import pytest

from sluicefs import AgentFS, AgentFSOptions, ErrnoException, Filesystem, KvStore, ToolCall, ToolCalls, ToolCallStats
from sluicefs.agentfs import WorkspaceError, connect

ROOT = Path(__file__).resolve().parents[3]
MIB = 2**20


@pytest.fixture(autouse=True)
def place(sluice, tmp_path, monkeypatch):
    monkeypatch.setenv("SLUICE_COMMAND", shlex.join(sluice))
    monkeypatch.setenv("SLUICE_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def agent():
    """Opened on one event loop, used on another, and closed on a third."""
    agent = asyncio.run(AgentFS.open(AgentFSOptions(id="a")))
    yield agent
    asyncio.run(agent.close())


def output(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def test_files_are_written_read_moved_and_removed(agent):
    async def main(fs):
        await fs.write_file("/d/é.txt", "héllo", "latin-1")
        await fs.write_file(PurePosixPath("d/bytes"), bytearray(range(256)))
        await fs.write_file("/empty", "")
        assert await fs.read_file("/d/é.txt", "latin-1") == "héllo"
        assert await fs.read_file("/d/bytes", encoding=None) == bytes(range(256))
        assert (await fs.read_file("/empty"), await fs.read_file("/empty", None)) == ("", b"")
        stats = await fs.stat("/d/é.txt")
        assert (stats.size, stats.mode, stats.is_file(), stats.is_directory()) == (5, 0o100644, True, False)
        await fs.mkdir("/e")
        await fs.copy_file("/d/bytes", "/e/copy")
        await fs.rename("/e/copy", os.fsdecode(b"/e/\xff"))
        assert await fs.readdir("/e") == [os.fsdecode(b"\xff")]
        await fs.unlink(os.fsdecode(b"/e/\xff"))
        await fs.rmdir("/e")
        await fs.delete_file("/empty")
        await fs.rm("/absent", force=True)
        await fs.access("/d")
        await fs.rm("/d", recursive=True)
        assert (await fs.readdir("/"), fs.get_chunk_size()) == ([], 4096)

    asyncio.run(main(agent.fs))


def test_a_failure_names_its_cause_and_the_next_call_works(agent):
    async def main():
        with pytest.raises(ErrnoException) as missing:
            await agent.fs.read_file("/no")
        for error in (missing.value, pickle.loads(pickle.dumps(missing.value))):
            assert (error.code, error.syscall, error.path) == ("ENOENT", "open", "/no")
            assert str(error) == "ENOENT: no such file or directory, open '/no'"
        # This is refused before most of its content has been read.
        with pytest.raises(ErrnoException, match="EISDIR"):
            await agent.fs.write_file("/", bytes(9 * MIB))
        for wrong in (agent.fs.write_file("/f", 3), agent.fs.stat(None), agent.fs.stat(b"/"), agent.kv.set(1, 1)):
            with pytest.raises(TypeError):
                await wrong
        with pytest.raises(WorkspaceError, match="at most 64 KiB"):
            await agent.kv.set("k" * 70_000, 1)
        assert await agent.fs.readdir("/") == []

    asyncio.run(main())


def test_a_large_file_is_in_memory_once(agent):
    data = os.urandom(24 * MIB + 1)

    async def main():
        await agent.fs.write_file("/large", data)
        assert tracemalloc.get_traced_memory()[1] < MIB
        assert await agent.fs.read_file("/large", None) == data
        assert tracemalloc.get_traced_memory()[1] < len(data) * 1.4

    tracemalloc.start()
    try:
        asyncio.run(main())
    finally:
        tracemalloc.stop()


def test_a_large_write_reaches_a_files_other_names(agent, sluice):
    script = """const { fs } = await (await import(process.argv[1])).AgentFS.open({ id: 'a' });
        await fs.writeFile('/f', 'old'); await fs.link('/f', '/g');"""
    output(sluice[0], "--input-type=module", "-e", script, ROOT / "dist/index.js")
    asyncio.run(agent.fs.write_file("/f", bytes(9 * MIB)))
    assert asyncio.run(agent.fs.stat("/g")).size == 9 * MIB


def test_values_come_back_exactly(agent, sluice):
    value = {"9": 2**70 + 1, "1": [1.0, -0.0, 1e-320, math.nan, -math.inf], "__proto__": '\ud800\0 "NaN\\'}

    async def main():
        await agent.kv.set("k:1", value)
        await agent.kv.set("k:0", None)
        await agent.kv.set("k%", 0)
        assert repr(await agent.kv.get("k:1")) == repr(value)
        assert repr(await agent.kv.list("k:")) == repr([{"key": "k:0", "value": None}, {"key": "k:1", "value": value}])
        assert await agent.kv.get("k:0", "default") is None
        await agent.kv.delete("k:0")
        assert await agent.kv.get("k:0", "default") == "default"
        call_id = await agent.tools.start("t", value)
        await agent.tools.success(call_id, value)
        call = await agent.tools.get(call_id)
        assert repr(call.parameters) == repr(call.result) == repr(value)

    asyncio.run(main())
    # The rest of Sluice reads them too, although NaN is not JSON.
    [call] = json.loads(output(*sluice, "timeline", "a", "--format", "json"))
    assert (call["result"]["1"][3], call["result"]["__proto__"]) == (None, value["__proto__"])


def test_tool_calls_are_recorded_and_counted(agent):
    async def main(tools):
        first = await tools.record("search", 10, 12, {"q": ""}, False)
        second = await tools.record("search", 20, 24, error="timeout")
        pending = await tools.start("fetch")
        times = {"started_at": 10, "completed_at": 12, "duration_ms": 2000}
        assert await tools.get(first) == ToolCall(
            id=first, name="search", status="success", parameters={"q": ""}, result=False, **times
        )
        assert await tools.get(99) is None
        assert [call.id for call in await tools.get_by_name("search", limit=-1)] == [second, first]
        assert [call.id for call in await tools.get_recent(10, limit=5)] == [pending, second]
        assert repr(await tools.get_stats()) == repr([ToolCallStats("search", 2, 1, 1, 3000.0)])
        await tools.error(pending, "refused")
        assert (await tools.get(pending)).error == "refused"
        with pytest.raises(ValueError, match="ID 99 not found"):
            await tools.success(99)
        with pytest.raises(ValueError, match="already ended"):
            await tools.success(pending)

    asyncio.run(main(agent.tools))


def test_concurrent_calls_each_get_their_own_answer(agent):
    async def echo(workspace, number):
        await workspace.fs.write_file(f"/d/{number}", str(number) * 5000)
        return await workspace.fs.read_file(f"/d/{number}")

    async def main():
        async with await AgentFS.open(AgentFSOptions(path=".agentfs/a.db")) as other:
            echoes = await asyncio.gather(*(echo([agent, other][number % 2], number) for number in range(100)))
            assert echoes == [str(number) * 5000 for number in range(100)]
            assert len(await other.fs.readdir("/d")) == 100

    asyncio.run(main())


def test_a_database_that_agentfs_wrote_opens_by_its_id(sluice, tmp_path):
    script = """const { fs, kv, tools } = await (await import('agentfs-sdk')).AgentFS.open({ path: process.argv[1] });
        await fs.writeFile('/a/b.txt', 'x'.repeat(10000)); await kv.set('k', { n: [1] });
        await tools.record('t', 1.5, 3.5, 'in', 'out');"""
    (tmp_path / ".agentfs").mkdir()
    output(sluice[0], "--input-type=module", "-e", script, tmp_path / ".agentfs/old.db", cwd=ROOT)

    async def main():
        async with await AgentFS.open(AgentFSOptions(id="old")) as old:
            assert await old.fs.read_file("/a/b.txt") == "x" * 10000
            assert await old.kv.get("k") == {"n": [1]}
            [call] = await old.tools.get_recent(0)
            assert (call.name, call.parameters, call.result, call.started_at) == ("t", "in", "out", 1.5)

    asyncio.run(main())


def test_an_encrypted_overlay_needs_its_key(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/f").write_text("host")
    options = AgentFSOptions(path=tmp_path / "w.db", base=tmp_path / "project", key="ab" * 32)
    assert options.key not in repr(options)

    async def main():
        async with await AgentFS.open(options) as agent:
            await agent.fs.write_file("/f", await agent.fs.read_file("/f") + " secret")
            assert await agent.fs.read_file("/f") == "host secret"
        with pytest.raises(WorkspaceError, match="key"):
            await AgentFS.open(AgentFSOptions(path="w.db"))

    asyncio.run(main())
    assert (tmp_path / "project/f").read_text() == "host"
    assert b"secret" not in (tmp_path / "w.db").read_bytes()


@pytest.mark.parametrize(
    ("options", "kind", "text"),
    [
        (AgentFSOptions(), ValueError, "'id' or 'path'"),
        (AgentFSOptions(id="../a"), ValueError, "alphanumeric characters"),
        (AgentFSOptions(path="absent/a.db"), WorkspaceError, "Check that its directory exists"),
        ({"id": "a"}, TypeError, "AgentFSOptions"),
    ],
)
def test_bad_options_name_their_cure(options, kind, text):
    with pytest.raises(kind, match=text):
        asyncio.run(AgentFS.open(options))


def test_the_parts_share_a_connection():
    async def main():
        async with await connect(":memory:") as db:
            await (await Filesystem.from_database(db)).write_file("/f", "x")
            await (await KvStore.from_database(db)).set("k", 1)
            await (await ToolCalls.from_database(db)).start("t")
            agent = await AgentFS.open_with(db)
            assert agent.get_database() is db
            assert (await agent.fs.readdir("/"), await agent.kv.get("k")) == (["f"], 1)
            assert (await agent.tools.get(1)).status == "pending"
        with pytest.raises(TypeError, match=r"sluicefs\.agentfs\.connect"):
            await AgentFS.open_with(object())

    asyncio.run(main())


def test_sql_keeps_its_types_and_its_transactions(agent):
    values = [None, "é", 2**63 - 1, 1.0, -math.inf, b"\0\xff"]

    async def main(db):
        await db.executescript("CREATE TABLE mine (value); CREATE UNIQUE INDEX once ON mine (value)")
        assert (await db.executemany("INSERT INTO mine VALUES (?)", [(value,) for value in values])).rowcount == 6
        await db.commit()
        assert (await db.execute("-- dropped\nINSERT INTO mine VALUES (:v)", {"v": 7})).lastrowid == 7
        await db.rollback()
        cursor = await db.execute("SELECT value FROM mine ORDER BY rowid")
        assert cursor.description[0][0] == "value"
        rows = [await cursor.fetchone(), *await cursor.fetchmany(2), *await cursor.fetchall()]
        assert repr(rows) == repr([(value,) for value in values])
        with pytest.raises(WorkspaceError, match="UNIQUE"):
            await db.execute("INSERT INTO mine VALUES ('é')")
        await db.execute("INSERT INTO mine VALUES ('kept')")
        await agent.kv.set("commits", True)
        await db.execute("DELETE FROM mine")
        await agent.close()

    asyncio.run(main(agent.get_database()))
    file = sqlite3.connect(".agentfs/a.db")
    assert file.execute("SELECT (SELECT count(*) FROM mine), value FROM kv_store").fetchall() == [(7, "true")]
    file.close()
