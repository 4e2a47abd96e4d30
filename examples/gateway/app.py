#!/usr/bin/env python3
"""A small code interpreter on Sluice: upload a CSV, run Python on it in a sandbox, and see the results."""

import argparse
import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import httpx
from conversation import Conversation
from sandbox import Sandbox
from sluicefs import Gateway, SluiceError

MAX_REQUEST_BYTES = 2**20
PAGE = {
    "/": ("index.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
    "/job.py": ("job.py", "text/plain"),
}
# Images and uploads go to wherever the gateway's links point.
CONTENT_POLICY = "default-src 'self'; img-src *; connect-src *; frame-ancestors 'none'"


class Service(ThreadingHTTPServer):
    origin: str
    gateways: Iterator[Gateway]
    sandbox: Sandbox


class Handler(BaseHTTPRequestHandler):
    server: Service

    def do_GET(self) -> None:
        if f"http://{self.headers['Host']}" != self.server.origin or self.path not in PAGE:
            return self.send_json(404, {"detail": f"Open {self.server.origin}."})
        name, kind = PAGE[self.path]
        self.send(200, kind, (Path(__file__).parent / "page" / name).read_bytes())

    def do_POST(self) -> None:
        # Any site can make a browser post to this address, but none can choose the Origin that goes with it.
        if self.headers["Origin"] != self.server.origin:
            return self.send_json(403, {"detail": f"Only the page at {self.server.origin} may call this service."})
        try:
            self.send_json(200, self.answer())
        except ValueError as error:
            self.send_json(400, {"detail": str(error)})
        except (SluiceError, httpx.HTTPError) as error:
            self.send_json(502, {"detail": str(error)})

    def answer(self) -> dict[str, Any]:
        length = int(self.headers.get("Content-Length", 0))
        if not 0 < length <= MAX_REQUEST_BYTES:
            raise ValueError("Send a JSON body of 1 MiB at most.")
        body = json.loads(self.rfile.read(length))
        secret = self.headers.get("Conversation", "")
        if len(secret) < 32:
            raise ValueError("Send a Conversation header of 32 random characters or more.")
        # Gateways hold no state, so each request can go to the next one.
        conversation = Conversation(next(self.server.gateways), secret)
        match self.path, body:
            case "/state", _:
                return conversation.state()
            case "/upload-link", {"name": str(name)}:
                return {"url": conversation.upload_link(name)}
            case "/run", {"code": str(code)}:
                return vars(conversation.run(self.server.sandbox, code))
        raise ValueError("The calls are /state, /upload-link with a name, and /run with code.")

    def send_json(self, status: int, value: dict[str, Any]) -> None:
        self.send(status, "application/json", json.dumps(value).encode())

    def send(self, status: int, kind: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", CONTENT_POLICY)
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def own_gateway(data: str, origin: str) -> Iterator[tuple[str, str]]:
    """Starts a gateway that pages of `origin` may call, and gives its URL and a tenant's token."""
    os.environ.pop("SLUICE_STORE", None)  # It would lead both commands to another gateway's database.
    create = ["sluice", "token", "create", "--tenant", "code-interpreter", "--data", data]
    token = subprocess.check_output(create, text=True).strip()
    serve = ["sluice", "serve", "http", "--data", data, "--port", "0", "--cors", origin, "--log-level", "error"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as gateway:
        try:
            url = gateway.stdout and gateway.stdout.readline().strip()
            if not url:
                sys.exit("The gateway did not start.")
            yield url, token
        finally:
            gateway.terminate()


def serve(options: argparse.Namespace) -> None:
    with ExitStack() as stack:
        service = stack.enter_context(Service(("127.0.0.1", options.port), Handler))
        service.origin = f"http://127.0.0.1:{service.server_port}"
        urls, token = options.gateway, os.environ.get("SLUICE_TOKEN", "")
        if not urls:
            data = options.data or stack.enter_context(tempfile.TemporaryDirectory(prefix="code-interpreter-"))
            url, token = stack.enter_context(own_gateway(data, service.origin))
            urls = [url]
        gateways = [stack.enter_context(Gateway(url, token)) for url in urls]
        for gateway in gateways:
            gateway.usage()  # A wrong URL or token shows now, and not at the first visit.
        service.gateways = itertools.cycle(gateways)
        service.sandbox = Sandbox(options.timeout)
        stack.callback(service.sandbox.close)
        print(service.origin, flush=True)
        service.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one (default: 8000)")
    parser.add_argument("--timeout", type=int, default=60, metavar="SECONDS", help="for each job (default: 60)")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--data", metavar="DIR", help="keep its own gateway's data here (default: a temporary one)")
    where.add_argument("--gateway", action="append", metavar="URL", help="use this one, with $SLUICE_TOKEN; repeatable")
    # Python's default for SIGTERM and SIGHUP would skip the clean-up, and leave the gateway running.
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, lambda *_: sys.exit())
    try:
        serve(parser.parse_args())
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"The service could not start: {error}")
