"""The life of a local workspace's child process."""

import asyncio
import contextlib
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from test_agentfs import MIB, output, place  # noqa: F401 - a fixture

import sluicefs
from sluicefs import AgentFS, AgentFSOptions
from sluicefs.agentfs import WorkspaceError

OPEN = """
import asyncio, atexit, os, sys
from sluicefs import AgentFS, AgentFSOptions
agent = asyncio.run(AgentFS.open(AgentFSOptions(id="a")))
"""


@pytest.fixture(autouse=True)
def noted_pid(place, sluice, monkeypatch):  # noqa: F811
    monkeypatch.setenv("SLUICE_COMMAND", shlex.join(["sh", "-c", 'echo $$ > pid; exec "$@"', "sh", *sluice]))
    monkeypatch.setenv("PYTHONPATH", str(Path(sluicefs.__file__).parents[1]))


def child_pid():
    return int(Path("pid").read_text())


def wait_for_end(pid):
    """An orphan may stay a zombie, where nothing reaps it."""
    for _ in range(6000):
        try:
            if "(zombie)" in Path(f"/proc/{pid}/status").read_text():
                return
        except (FileNotFoundError, ProcessLookupError):
            return
        time.sleep(0.01)
    pytest.fail("The child is still running.")


@contextlib.contextmanager
def program(code):
    """In a process group of its own, like a terminal's job."""
    command = [sys.executable, "-u", "-c", OPEN + code]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, text=True, start_new_session=True) as process:
        try:
            yield process
        finally:
            process.kill()


def open_agent():
    return AgentFS.open(AgentFSOptions(id="a"))


def stored(key):
    async def main():
        async with await open_agent() as agent:
            return await agent.kv.get(key)

    return asyncio.run(main())


def test_the_childs_only_socket_has_no_address():
    agent = asyncio.run(open_agent())
    files = {os.readlink(path) for path in Path(f"/proc/{child_pid()}/fd").iterdir()}
    [socket] = [name[8:-1] for name in files if name.startswith("socket:")]
    [row] = [line.split() for line in Path("/proc/net/unix").read_text().splitlines() if line.split()[6] == socket]
    assert row[7:] == []
    asyncio.run(agent.close())


def test_close_finishes_earlier_calls_and_refuses_later_ones():
    async def main():
        agent = await open_agent()
        await asyncio.gather(*(agent.kv.set("n", n) for n in range(20)), agent.close(), agent.close())
        assert not os.access(f"/proc/{child_pid()}", os.F_OK)
        with pytest.raises(WorkspaceError, match="is closed"):
            await agent.kv.get("n")

    asyncio.run(main())
    assert os.listdir(".agentfs") == ["a.db"]
    assert stored("n") == 19


def test_a_forgotten_workspace_is_closed():
    asyncio.run(open_agent())
    wait_for_end(child_pid())
    assert os.listdir(".agentfs") == ["a.db"]


def test_a_program_that_never_closes_can_save_as_it_exits_and_leaves_one_file():
    output(sys.executable, "-c", OPEN + "atexit.register(lambda: asyncio.run(agent.kv.set('last', 1)))")
    assert os.listdir(".agentfs") == ["a.db"]
    assert stored("last") == 1


def test_a_killed_program_ends_its_child_despite_a_fork_and_loses_no_answered_call():
    code = """
if os.fork() == 0:
    try:
        asyncio.run(agent.kv.get("n"))
    except Exception as error:
        os.write(1, f"{error}\\n".encode())
    sys.stdin.read()
    os._exit(0)
for n in range(10**9):
    asyncio.run(agent.kv.set("n", n))
    os.write(1, b"%d\\n" % n)
"""
    with program(code) as process:
        while "before a fork" not in process.stdout.readline():
            pass
        answered = [process.stdout.readline() for _ in range(20)]
        process.kill()
        wait_for_end(child_pid())
        process.stdin.close()
        answered += process.stdout.readlines()
    assert os.listdir(".agentfs") == ["a.db"]
    assert stored("n") >= int(answered[-1])


def test_a_write_that_is_cut_off_leaves_the_old_file():
    code = """
from sluicefs.agentfs import _wire
asyncio.run(agent.fs.write_file("/f", "old"))
def half(stream, request, content):
    stream.write(_wire._PREFIX.pack(len(request), len(content)) + request + content[: len(content) // 2])
    os._exit(0)
_wire.send = half
asyncio.run(agent.fs.write_file("/f", bytes(10 * 2**20)))
"""
    output(sys.executable, "-c", OPEN + code)
    wait_for_end(child_pid())
    assert output(*shlex.split(os.environ["SLUICE_COMMAND"]), "fs", "a", "cat", "/f") == "old"


def test_after_ctrl_c_and_a_services_stop_the_program_can_still_save():
    code = """
async def work():
    print("working")
    while True:
        await agent.fs.write_file("/f", bytes(2**20))
try:
    asyncio.run(work())
except KeyboardInterrupt:
    asyncio.run(agent.kv.set("saved", True))
"""
    with program(code) as process:
        process.stdout.readline()
        os.kill(child_pid(), signal.SIGTERM)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait() == 0
    assert stored("saved") is True


def test_a_cancelled_call_happens_whole_or_not_at_all():
    async def main():
        async with await open_agent() as agent:
            pid = child_pid()
            os.kill(pid, signal.SIGSTOP)
            calls = [asyncio.create_task(agent.fs.write_file(f"/{name}", bytes(MIB))) for name in ("begun", "queued")]
            await asyncio.sleep(0.05)
            for call in calls:
                call.cancel()
            await asyncio.wait(calls)
            os.kill(pid, signal.SIGCONT)
            sizes = {name: (await agent.fs.stat(name)).size for name in await agent.fs.readdir("/")}
            assert sizes in ({"begun": MIB}, {})

    asyncio.run(main())


def test_a_killed_child_fails_each_call_and_loses_no_answered_one():
    async def main():
        async with await open_agent() as agent:
            await agent.kv.set("k", 1)
            os.kill(child_pid(), signal.SIGKILL)
            for _ in range(2):
                with pytest.raises(WorkspaceError, match=r"ended with status -9.*Open the workspace again"):
                    await agent.kv.get("k")

    asyncio.run(main())
    assert stored("k") == 1


def test_the_command_is_found_on_the_path_or_the_error_says_how_to_get_it(sluice, tmp_path, monkeypatch):
    monkeypatch.delenv("SLUICE_COMMAND")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(WorkspaceError, match=r"npm install -g sluicefs.*SLUICE_COMMAND"):
        stored("k")
    command = tmp_path / "sluice"
    command.touch(0o755)
    command.write_text("#!/bin/sh\necho 'unknown command' >&2; exit 2")
    with pytest.raises(WorkspaceError, match=r"status 2 \(unknown command\).*update sluice"):
        stored("k")
    command.write_text(f'#!/bin/sh\nexec {shlex.join(sluice)} "$@"')
    assert stored("k") is None
