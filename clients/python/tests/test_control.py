"""The control plane: labels, forks, links, usage, events, webhooks and tenants."""

import io
import json
import queue
import subprocess
import threading
import time
import zipfile
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from support import new_id

from sluicefs import QuotaError, verify_webhook


@pytest.fixture(scope="module")
def admin_token(sluice, server):
    return subprocess.check_output([*sluice, "token", "create", "--admin", "--data", server.data], text=True).strip()


@pytest.fixture
def token(connect, server, admin_token):
    """Of a new tenant, so that no other test's events come."""
    tenants = connect(server.url, admin_token).tenants
    return tenants.create_token(tenants.create(new_id()).name).token


@pytest.fixture
def gateway(connect, server, token):
    return connect(server.url, token)


def test_expiry_labels_and_policy_are_changed_one_at_a_time(connect, server, gateway):
    user = f"a=b &{new_id()}"
    workspace = gateway.create_workspace(new_id(), ttl="1h", labels={"user": user, "plan": "free"})
    other = gateway.create_workspace(new_id(), labels={"user": user})
    expiry = workspace.info().expires_at

    def found(**labels):
        return {each.id for each in gateway.workspaces(labels=labels)}

    assert (found(user=user), found(user=user, plan=None)) == ({workspace.id, other.id}, {workspace.id})
    changed = workspace.update(labels={"plan": None, "team": "x"})
    assert (changed.labels, changed.expires_at) == ({"user": user, "team": "x"}, expiry)
    assert workspace.update(ttl="2h").expires_at > expiry
    assert workspace.update(ttl=None).expires_at is None
    workspace.update(policy={"rules": [{"prefix": "/workspace", "ops": ["read", "list"]}]})
    with pytest.raises(PermissionError):
        connect(server.url, workspace.create_token("ann").token).workspace(workspace.id).fs.write("/output/a", "a")


def test_a_fork_begins_as_a_copy(gateway, workspace):
    workspace.fs.write("/input/a", "template")
    fork = gateway.create_workspace(new_id(), fork_from=workspace.id)
    fork.fs.write("/input/a", "!", append=True)
    assert (workspace.fs.read_text("/input/a"), fork.fs.read_text("/input/a")) == ("template", "template!")


def test_links_need_no_token(workspace):
    with httpx.Client(verify=False, trust_env=False, follow_redirects=True) as browser:
        up = workspace.create_link("/output/charts/a.txt", "PUT", max_bytes=5)
        assert [browser.put(up.url, content=body).status_code for body in (b"too long", b"chart")] == [413, 200]
        answer = browser.get(workspace.create_link("/output/charts/a.txt", ttl="1m", filename="b.txt").url)
    assert answer.text == "chart" and "b.txt" in answer.headers["content-disposition"]


def test_a_directory_comes_as_a_zip(workspace):
    workspace.fs.write("/output/charts/a.txt", "chart")
    with zipfile.ZipFile(io.BytesIO(b"".join(workspace.fs.archive("/output")))) as archive:
        assert archive.read("charts/a.txt") == b"chart"


def test_the_tenants_events_resume_after_a_break_and_later(connect, server, token, workspace, proxy):
    gateway = connect(server.url, token, through=proxy)
    with gateway.events(types=["run.ended", "task.ended"]) as events:
        for status in 0, 1:
            workspace.end_run(workspace.start_run(["job"]).id, status)
        first, second = next(events), next(events)
    assert {(each.type, each.data["workspace"]) for each in (first, second)} == {("run.ended", workspace.id)}
    with gateway.events(types="run.ended", after=first.seq) as events:
        assert next(events) == second != first
    with pytest.raises(ValueError, match="is empty"):
        gateway.events(types=[])


def test_a_webhooks_delivery_is_verified(gateway, workspace):
    deliveries = queue.Queue()

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            deliveries.put((self.rfile.read(int(self.headers["content-length"])), self.headers))
            self.send_response_only(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        threading.Thread(target=receiver.handle_request, daemon=True).start()
        hook = gateway.webhooks.create(f"http://127.0.0.1:{receiver.server_port}/", types=["run.ended"])
        workspace.end_run(workspace.start_run(["job"]).id, 0)
        gateway.webhooks.retry(hook.id)
        event = verify_webhook(hook.secret, *deliveries.get(timeout=60))
    assert (event.type, event.data["workspace"]) == ("run.ended", workspace.id)
    assert [(each.id, each.types, each.disabled) for each in gateway.webhooks.list()] == [
        (hook.id, ["run.ended"], False)
    ]
    gateway.webhooks.delete(hook.id)
    assert gateway.webhooks.list() == []


def test_only_a_fresh_delivery_with_the_standards_signature_passes(sluice, pytestconfig):
    secret, now = "whsec_" + "c2VjcmV0" * 4, int(time.time())
    body = json.dumps({"id": "e", "seq": 1, "type": "t", "timestamp": "2026-01-01T00:00:00.000Z", "data": {}})
    script = f"""const hook = new (require('standardwebhooks').Webhook)('{secret}');
        for (const at of [{now}, {now - 900}]) console.log(hook.sign('e', new Date(at * 1000), '{body}'))"""
    fresh, old = subprocess.check_output([sluice[0], "-e", script], cwd=pytestconfig.rootpath, text=True).split()

    def verify(text=body, at=now, signature=fresh):
        headers = {"Webhook-Id": "e", "Webhook-Timestamp": str(at), "Webhook-Signature": signature}
        return verify_webhook(secret, text.encode(), headers)

    assert verify(signature=f"v1,other {fresh}").timestamp.year == 2026
    for wrong in [{"text": body + " "}, {"at": now + 1}, {"signature": ""}, {"at": now - 900, "signature": old}]:
        with pytest.raises(PermissionError):
            verify(**wrong)
    with pytest.raises(ValueError, match="not a webhook's secret"):
        verify_webhook("", body.encode(), {})


def test_an_admin_makes_limits_bills_and_deletes_a_tenant(connect, server, admin_token):
    tenants, name = connect(server.url, admin_token).tenants, new_id()
    made = tenants.create(name, max_workspaces=1, rate=1000)
    assert made == tenants.get(name) and made in tenants.list()
    token = tenants.create_token(name, ttl="1h")
    gateway = connect(server.url, token.token)
    gateway.create_workspace("a").fs.write("/scratch/a", bytes(5000))
    with pytest.raises(QuotaError):
        gateway.create_workspace("b")
    lifted = tenants.update(name, max_workspaces=None)
    assert (lifted.max_workspaces, lifted.rate, lifted.suspended) == (None, 1000, False)

    for usage in gateway.usage(), tenants.usage(name, since=date(2020, 1, 1)):
        assert usage.workspaces == 1 and usage.stored_bytes >= 5000 and usage.received_bytes >= 5000
    assert gateway.usage(since=date(2020, 1, 1), until=date(2020, 1, 2)).requests == 0
    assert ("a", "/scratch/a") in {(event["workspace"], event["path"]) for event in tenants.audit(name)}

    assert [each.id for each in tenants.tokens(name)] == [token.id]
    tenants.revoke_token(name, token.id)
    with pytest.raises(PermissionError):
        gateway.usage()
    assert tenants.update(name, suspended=True).suspended
    tenants.delete(name)
    with pytest.raises(FileNotFoundError):
        tenants.get(name)
