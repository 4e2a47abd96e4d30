import os
import pickle

import fsspec
import pandas
import pytest
from support import MIB, new_id

from sluicefs import StaleError
from sluicefs.fsspec import SluiceFileSystem

# An installed package has an entry point for this.
fsspec.register_implementation("sluice", SluiceFileSystem)


@pytest.fixture(scope="module")
def fs(server):
    return SluiceFileSystem(server.url, server.token)


@pytest.fixture
def root(fs):
    return f"{fs.gateway.create_workspace(new_id()).id}/scratch"


def test_pandas_writes_appends_and_reads(server, root, monkeypatch):
    frame, options = pandas.DataFrame({"a": [1, 2], "b": ["x", "é"]}), {"url": server.url, "token": server.token}
    frame.to_csv(f"sluice://{root}/new/a.csv", index=False, storage_options=options)
    monkeypatch.setenv("SLUICE_URL", server.url)
    monkeypatch.setenv("SLUICE_TOKEN", server.token)
    frame.to_csv(f"sluice://{root}/new/a.csv", index=False, mode="a", header=False)
    frame.to_csv(f"sluice://{root}/a.csv.zip", index=False)
    assert pandas.read_csv(f"sluice://{root}/new/a.csv").to_dict("list") == {"a": [1, 2] * 2, "b": ["x", "é"] * 2}
    assert pandas.read_csv(f"sluice://{root}/a.csv.zip").equals(frame)
    with pytest.raises(FileNotFoundError):
        pandas.read_csv(f"sluice://{root}/none.csv")
    monkeypatch.setenv("SLUICE_TOKEN", "another")
    with pytest.raises(PermissionError):
        pandas.read_csv(f"sluice://{root}/new/a.csv")
    with pytest.raises(PermissionError):
        frame.to_csv(f"sluice://{root}/refused.csv")
    with pytest.raises(PermissionError):
        fsspec.filesystem("sluice").exists(root)


def test_a_written_file_appears_whole_or_not_at_all(fs, root):
    data = os.urandom(11 * MIB)
    with fs.open(f"{root}/a", "wb") as file:
        file.write(data[: 6 * MIB])
        file.write(data[6 * MIB :])
        assert not fs.exists(f"{root}/a")
    with pytest.raises(ZeroDivisionError), fs.open(f"{root}/a", "wb") as file:
        file.write(b"half")
        file.write(1 / 0)
    with pytest.raises(ZeroDivisionError), fs.transaction:
        fs.pipe(f"{root}/a", b"never")
        fs.pipe(f"{root}/b", 1 / 0)
    with fs.transaction:
        fs.pipe(f"{root}/c", b"later")
        assert not fs.exists(f"{root}/c")
    with pytest.raises(FileExistsError):
        fs.open(f"{root}/a", "xb")
    assert fs.cat(f"{root}/*") == {f"{root}/a": data, f"{root}/c": b"later"}


def test_an_open_file_seeks_and_keeps_to_one_version(fs, root):
    fs.pipe(f"{root}/a", b"0123456789")
    for start, end in [(2, 5), (-3, None), (None, -8), (5, 2), (20, None)]:
        assert fs.cat_file(f"{root}/a", start, end) == b"0123456789"[start:end]
    with pickle.loads(pickle.dumps(fs)).open(f"{root}/a", cache_type="none") as file:
        file.seek(-4, os.SEEK_END)
        assert file.read(2) == b"67"
        fs.pipe(f"{root}/a", b"abcdefghij")
        with pytest.raises(StaleError):
            file.read()


def test_trees_are_put_copied_moved_fetched_and_removed(fs, root, tmp_path):
    (tmp_path / "up/deep").mkdir(parents=True)
    (tmp_path / "up/deep/a.txt").write_text("a")
    other = f"{fs.gateway.create_workspace(new_id()).id}/scratch"
    fs.put(str(tmp_path / "up"), f"{root}/one", recursive=True)
    fs.copy(f"{root}/one", f"{root}/two", recursive=True)
    fs.mv(f"{root}/two/deep/a.txt", f"{root}/two/new/b.txt")
    fs.mv(f"{root}/two", f"{other}/three", recursive=True)
    fs.get(f"{other}/three", str(tmp_path / "down"), recursive=True)
    assert (tmp_path / "down/new/b.txt").read_text() == "a"
    assert fs.glob(f"sluice://{root}/**/*.txt") == fs.ls(f"{root}/one/deep/a.txt", False) == [f"{root}/one/deep/a.txt"]
    assert root.partition("/")[0] in fs.ls("", detail=False)
    with pytest.raises(OSError, match="ENOTEMPTY"):
        fs.rm(f"{root}/one")
    fs.rm(f"{root}/one", recursive=True)
    assert fs.ls(root) == []


@pytest.mark.parametrize("name", ["link", "l*"])
def test_removing_a_link_leaves_what_it_leads_to(fs, root, name):
    fs.pipe(f"{root}/kept/a", b"a")
    fs.gateway.workspace(root.partition("/")[0]).fs.symlink("kept", "/scratch/first")
    fs.mv(f"{root}/first", f"{root}/link", recursive=True)
    fs.rm(f"{root}/{name}", recursive=True)
    assert fs.find(root) == [f"{root}/kept/a"]


def test_a_move_removes_only_what_it_has_copied(fs, root):
    fs.pipe({f"{root}/d/a": b"a", f"{root}/d/deep/b": b"b"})
    with pytest.raises(ValueError, match="into itself"):
        fs.mv(f"{root}/d", f"{root}/d/old", recursive=True)
    with pytest.raises(OSError, match="ENOTEMPTY"):
        fs.mv(f"{root}/d", f"{root}/shallow", recursive=True, maxdepth=1)
    assert fs.cat(f"{root}/d/deep/b") == b"b"
    fs.pipe(f"{root}/g/a.csv", b"a")
    fs.mv(f"{root}/g/**/*.csv", f"{root}/g/done/")
    assert fs.find(f"{root}/g") == [f"{root}/g/done/a.csv"]


@pytest.mark.parametrize("call", ["glob", "find", "du", "isdir", "isfile"])
def test_a_refusal_is_not_taken_for_an_empty_directory(server, fs, root, call):
    assert not getattr(fs, call)(f"{root}/none/*")
    with pytest.raises(PermissionError):
        getattr(SluiceFileSystem(server.url, "wrong"), call)(f"{root}/*")
