import hashlib
import json
import os

import httpx
import pytest
from support import MIB, new_id

from sluicefs.gateway.channel import extract


def tree(root):
    """Each file's bytes and each link's target."""
    found = [path for path in root.rglob("*") if path.is_symlink() or not path.is_dir()]
    return {
        str(path.relative_to(root)): os.readlink(path) if path.is_symlink() else path.read_bytes() for path in found
    }


def reasons(result):
    return {each.path: each.reason for each in result.skipped}


def test_a_tree_goes_in_and_comes_out_as_it_was(connect, server, gateway, tmp_path, monkeypatch):
    monkeypatch.setattr(extract, "RECEIPT_FILES", 2)
    job = tmp_path / "job"
    (job / "empty").mkdir(parents=True)
    (job / "large").write_bytes(os.urandom(3 * MIB))
    (job / os.fsdecode(b"odd \xff")).write_bytes(b"")
    (job / "run.sh").write_text("true")
    (job / "run.sh").chmod(0o4755)
    (job / "link").symlink_to("run.sh")
    expected = tree(job)
    for private in ".agentfs", "state":
        (job / private).mkdir()
        (job / private / "key").write_text("secret")
    monkeypatch.setenv("SLUICE_HOME", str(job / "state"))
    workspace, told = gateway.create_workspace(new_id(), scope="task"), []

    workspace.inject(job)
    injected = workspace.inject(job, on_progress=lambda *progress: told.append(progress))
    assert {each.path: each.sha256 for each in injected} == {
        f"/input/job/{name}": hashlib.sha256(data).hexdigest() for name, data in expected.items() if name != "link"
    }
    assert told[-1] == (3 * MIB + 4, 3 * MIB + 4)
    workspace.fs.rename("/input/job", "/output/job")
    result = workspace.extract(tmp_path / "new/results")

    copy = tmp_path / "new/results/job"
    assert (tree(copy), result.skipped, result.task_ended) == (expected, [], True)
    assert (copy / "empty").is_dir() and (copy / "run.sh").stat().st_mode & 0o7700 == 0o700
    logged = {event["path"]: event["sha256"] for event in workspace.audit(op="extract")}
    assert logged == {each.path: each.sha256 for each in result.files} and len(logged) == 4


def test_a_bad_input_stops_an_inject_before_anything_is_copied(workspace, tmp_path):
    (tmp_path / "good").write_text("a")
    os.mkfifo(tmp_path / "pipe")
    for bad, kind in [("none", FileNotFoundError), ("pipe", ValueError), ("good", ValueError)]:
        with pytest.raises(kind, match=bad):
            workspace.inject(tmp_path / "good", tmp_path / bad)
    assert workspace.fs.listdir("/input") == []


def test_an_inject_replaces_a_link_instead_of_following_it(workspace, tmp_path):
    (tmp_path / "a").write_text("a")
    workspace.fs.symlink("../output/a", "/input/a")
    workspace.inject(tmp_path / "a")
    assert (workspace.fs.read_text("/input/a"), workspace.fs.listdir("/output")) == ("a", [])


def test_an_extract_replaces_only_what_an_extract_left(workspace, tmp_path):
    for name in "untouched", "edited":
        workspace.fs.write(f"/output/{name}", "1")
    workspace.extract(tmp_path)
    for name, text in [("edited", "mine"), ("foreign", "mine"), ("same", "2")]:
        (tmp_path / name).write_text(text)
    for name in "untouched", "edited", "foreign", "same":
        workspace.fs.write(f"/output/{name}", "2")

    result = workspace.extract(tmp_path)
    assert tree(tmp_path) == {"untouched": b"2", "edited": b"mine", "foreign": b"mine", "same": b"2"}
    assert {each.path: each.cure for each in result.skipped} == {
        "/output/edited": "overwrite",
        "/output/foreign": "overwrite",
    }
    assert not result.task_ended
    assert workspace.extract(tmp_path, overwrite=True).task_ended
    assert set(tree(tmp_path).values()) == {b"2"}


def test_a_failed_run_gives_its_files_last_whole_version(connect, server, workspace, tmp_path):
    workspace.fs.write("/output/a", "whole")
    agent = connect(server.url, workspace.create_token("coder").token)
    run = agent.workspace(workspace.id).start_run(["job"], ttl=30)
    agent.workspace(workspace.id, run=run.id).fs.write("/output/a", "whole, half")
    assert workspace.renew_run(run.id).expires_at >= run.expires_at
    assert [each.command for each in workspace.runs()] == [["job"]]
    workspace.end_run(run.id, 1)

    listing = workspace.list_output()
    assert ([each.size for each in listing.files], [each.path for each in listing.skipped]) == ([5], ["/output/a"])
    assert httpx.get(workspace.create_link("/output/a", partial=True).url).text == "whole, half"
    result = workspace.extract(tmp_path)
    assert (tree(tmp_path), [each.cure for each in result.skipped]) == ({"a": b"whole"}, ["partial"])
    assert workspace.extract(tmp_path, partial=True).task_ended
    assert tree(tmp_path) == {"a": b"whole, half"}


def test_nothing_is_written_outside_the_destination(connect, server, workspace, proxy, tmp_path, monkeypatch):
    results, outside = tmp_path / "results", tmp_path / "outside"
    for directory in results, outside:
        directory.mkdir()
    (outside / "file").write_text("mine")
    (results / "door").symlink_to(outside)
    (results / "file").symlink_to(outside / "file")
    monkeypatch.setenv("SLUICE_HOME", str(results / "state"))
    for path in "door/a", "file", "state/trusted":
        workspace.fs.write(f"/output/{path}", "theirs", mode=0o6777)
    paths = ["/output/../a", "/input/a", "/output//a", "/output/a\0", "/output/\udcc3\udca9", "/output/" + "n" * 256]
    targets = ["..", str(outside), "door/../..", "a\0"]

    def add_entries(exchange):
        if exchange.method == "GET" and exchange.url.endswith("/extract"):
            listing = json.loads(exchange.answer)
            file = next(each for each in listing["files"] if each["type"] == "file")
            listing["files"] += [{**file, "path": path} for path in paths]
            for index, target in enumerate(targets):
                listing["files"].append({**file, "path": f"/output/{index}", "type": "symlink", "target": target})
            exchange.answer = json.dumps(listing).encode()

    proxy.after = add_entries
    result = connect(server.url, server.token, through=proxy).workspace(workspace.id).extract(results, overwrite=True)
    assert tree(tmp_path) == {"outside/file": b"mine", "results/door": str(outside), "results/file": b"theirs"}
    assert (results / "file").stat().st_mode & 0o7002 == 0
    expected = [*paths, *(f"/output/{name}" for name in [0, 1, 2, 3, "door", "door/a", "state", "state/trusted"])]
    assert (set(reasons(result)), result.task_ended) == (set(expected), False)


def test_a_copy_with_the_wrong_hash_or_length_is_not_kept(connect, server, workspace, proxy, tmp_path):
    workspace.fs.write("/output/a", bytes(3 * MIB))
    spoilt = connect(server.url, server.token, through=proxy).workspace(workspace.id)

    def answering(data):
        def alter(exchange):
            if "/v1/blobs" in exchange.url:
                exchange.answer = data

        return alter

    proxy.after = answering(b"x" * 3 * MIB)
    result = spoilt.extract(tmp_path)
    assert (result.files, result.task_ended, tree(tmp_path)) == ([], False, {})
    assert "SHA-256" in reasons(result)["/output/a"]
    proxy.after = answering(bytes(MIB))
    with pytest.raises(OSError, match="another length"):
        spoilt.extract(tmp_path)
    assert tree(tmp_path) == {}


def test_files_and_their_names_are_on_disk_before_the_receipt(connect, server, workspace, proxy, tmp_path, monkeypatch):
    workspace.fs.write("/output/charts/a", "a")
    flushed, at_receipt, fsync = set(), set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (fsync(file), flushed.add(os.fstat(file).st_ino)))
    proxy.before = lambda exchange: exchange.method == "POST" and at_receipt.update(flushed)
    connect(server.url, server.token, through=proxy).workspace(workspace.id).extract(tmp_path / "results")
    assert at_receipt == {path.stat().st_ino for path in [tmp_path, *tmp_path.rglob("*")]}
