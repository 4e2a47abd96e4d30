from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import pytest
from support import new_id


def test_a_workspace_is_made_listed_and_deleted(gateway):
    workspace = gateway.create_workspace(new_id(), ttl=timedelta(hours=1))
    info = workspace.info()
    assert (info.id, info.status, info.agent) == (workspace.id, "active", None)
    assert abs(info.expires_at - info.created_at - timedelta(hours=1)) < timedelta(minutes=1)
    assert workspace.id in [each.id for each in gateway.workspaces()]
    workspace.fs.write("/output/a", "a")
    with pytest.raises(OSError, match="never extracted"):
        workspace.delete()
    workspace.delete(force=True)
    assert workspace.id not in [each.id for each in gateway.workspaces()]


def test_a_listing_goes_through_all_of_its_pages(connect, server, workspace, proxy):
    for name in "abcde":
        workspace.fs.mkdir(f"/scratch/{name} &")
    proxy.before = lambda exchange: setattr(
        exchange, "url", exchange.url + ("&" if "?" in exchange.url else "?") + "limit=2"
    )
    names = connect(server.url, server.token, through=proxy).workspace(workspace.id).fs.listdir("/scratch")
    assert (names, len(proxy.seen)) == ([f"{name} &" for name in "abcde"], 3)


def test_a_token_works_until_it_is_revoked_and_is_never_printed(connect, server, workspace):
    made = workspace.create_token("ann", home="/artifacts/ann", ttl="1h")
    agent = connect(server.url, made.token).workspace(workspace.id)
    assert (agent.info().agent, agent.info().home) == ("ann", "/artifacts/ann")
    assert made.token not in repr(made)
    workspace.revoke_token(made.id)
    assert [(each.id, each.revoked_at is not None) for each in workspace.tokens()] == [(made.id, True)]
    with pytest.raises(PermissionError):
        agent.info()


def test_keys_hold_any_json(workspace):
    values = {"a/b?": {"x": [1, None]}, "a:null": None, "a:zero": 0, "b": ""}
    for key, value in values.items():
        workspace.kv.set(key, value)
    assert {key: workspace.kv.get(key, "missing") for key in values} == workspace.kv.list() == values
    workspace.kv.delete("a:zero")
    assert (workspace.kv.get("a:zero", "missing"), workspace.kv.list("a:")) == ("missing", {"a:null": None})


def test_tool_calls_are_recorded(workspace):
    tools = workspace.tools
    good, bad = tools.start("search", {"q": "a"}), tools.start("search")
    tools.success(good, ["found"])
    tools.error(bad, "no")
    old = tools.record("fetch", 100, 102, result=0)
    assert (tools.get(good).parameters, tools.get(good).result, tools.get(bad).error) == ({"q": "a"}, ["found"], "no")
    assert (tools.get(old).duration_ms, tools.get(old).result, tools.get(99)) == (2000, 0, None)
    assert [each.id for each in tools.get_by_name("fetch")] == [old]
    assert {each.id for each in tools.get_recent(1000)} == {good, bad}
    assert {each.name: (each.total_calls, each.failed) for each in tools.get_stats()} == {
        "search": (2, 1),
        "fetch": (1, 0),
    }


def test_a_snapshot_is_restored_and_the_log_tells_of_it(workspace):
    workspace.fs.write("/scratch/a", "1")
    taken = workspace.snapshot("before")
    workspace.fs.remove("/scratch/a")
    undo = workspace.restore("before")
    workspace.delete_snapshot(undo.id)
    assert (workspace.fs.read_text("/scratch/a"), workspace.snapshots()) == ("1", [taken])
    assert [event["path"] for event in workspace.audit(op="delete", since=taken.taken_at)] == ["/scratch/a"]
    assert list(workspace.audit(since=datetime.now(timezone.utc) + timedelta(days=1))) == []
    assert workspace.verify_log().ok


def test_an_agents_call_waits_for_its_approval(connect, server, gateway):
    rules = [{"prefix": "/workspace", "ops": ["read", "list", "write"], "ask": ["create"]}]
    workspace = gateway.create_workspace(new_id(), policy={"rules": rules})
    agent = connect(server.url, workspace.create_token("ann").token).workspace(workspace.id)
    with ThreadPoolExecutor() as pool:
        for path, answer, outcome in [("/a", workspace.deny, PermissionError), ("/b", workspace.approve, type(None))]:
            call = pool.submit(agent.fs.mkdir, path)
            while not (waiting := workspace.approvals()):
                assert not call.done(), call.result()
            assert [(each.agent, each.path) for each in waiting] == [("ann", path)]
            answer(waiting[0].id)
            assert isinstance(call.exception(), outcome)
