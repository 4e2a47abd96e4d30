"""Real gateways, a proxy that spoils their answers, and a way to run one test on both clients."""

import asyncio
import http.client
import inspect
import json
import os
import subprocess
import threading
import uuid
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import httpx

from sluicefs import AsyncGateway, AsyncSubscription, Gateway

MIB = 2**20


def new_id():
    return uuid.uuid4().hex


@dataclass
class Server:
    url: str
    token: str
    data: object


@contextmanager
def serving(sluice, data, *options, env=None):
    """Files over 2 MiB are large."""
    env = {"PATH": os.environ["PATH"], "HOME": str(data), **(env or {})}
    token = subprocess.check_output(
        [*sluice, "token", "create", "--tenant", "acme", "--data", data], env=env, text=True
    )
    command = [*sluice, "serve", "http", "--data", data, "--port", "0", "--large-file", "2MiB", "--log-level", "error"]
    with subprocess.Popen([*command, *options], env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Server(process.stdout.readline().strip(), token.strip(), data)
        finally:
            process.kill()


@contextmanager
def minio(node, root):
    script = """const server = await (await import('./scripts/minio.js')).startMinio();
        console.log(JSON.stringify([server.bucket, server.env]));
        process.stdin.on('end', server.stop).resume();"""
    command = [node, "--input-type=module", "-e", script]
    with subprocess.Popen(command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield json.loads(process.stdout.readline())


class Awaited:
    """Shows an object of the async client as a blocking one. Its calls run on a real event loop."""

    def __init__(self, inner, loop):
        self._inner, self._loop = inner, loop

    def _wait(self, awaitable):
        async def wait():
            return await awaitable

        return asyncio.run_coroutine_threadsafe(wait(), self._loop).result(60)

    def _shown(self, value):
        if inspect.isawaitable(value):
            return self._shown(self._wait(value))
        if isinstance(value, AsyncSubscription):
            self._wait(value.__aenter__())
        if inspect.isasyncgen(value) or type(value).__name__.startswith("Async"):
            return Awaited(value, self._loop)
        return value

    def __getattr__(self, name):
        value = getattr(self._inner, "aclose" if name == "close" else name)
        return (lambda *args, **named: self._shown(value(*args, **named))) if callable(value) else self._shown(value)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def __iter__(self):
        return self

    def __next__(self):
        try:
            return self._wait(self._inner.__anext__())
        except StopAsyncIteration:
            raise StopIteration from None


@contextmanager
def clients(flavour):
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)

    def connect(url=None, token=None, *, through=None, **options):
        # Loading the certificates is most of a test's time, and no server here has TLS.
        settings = {"proxy": through and through.url, "verify": False, "trust_env": False}
        if flavour == "sync":
            return Gateway(url, token, client=stack.enter_context(httpx.Client(**settings)), **options)
        client = httpx.AsyncClient(**settings)
        stack.enter_context(Awaited(client, loop))
        return Awaited(AsyncGateway(url, token, client=client, **options), loop)

    thread.start()
    try:
        with ExitStack() as stack:
            yield connect
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@dataclass
class Exchange:
    method: str
    url: str
    headers: dict
    status: int = 0
    answer_headers: dict = None
    answer: bytes = b""
    cut_after: int | None = None
    """How many bytes of the answer's body get through. With 0, not even its headers do."""


class Proxy(ThreadingHTTPServer):
    """Passes requests on to the test's servers. `before` may answer one itself, and `after` may alter its answer."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen = []
        self.before = self.after = lambda exchange: None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Forwarder(BaseHTTPRequestHandler):
    def forward(self):
        headers = {name.lower(): value for name, value in self.headers.items() if name.lower() != "accept-encoding"}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        exchange = Exchange(self.command, self.path, headers, answer_headers={})
        self.server.seen.append(exchange)
        self.server.before(exchange)
        if not exchange.status:
            self.ask(exchange, body)
            self.server.after(exchange)
        if exchange.cut_after == 0:
            return
        self.send_response(exchange.status)
        for name, value in {**exchange.answer_headers, "content-length": len(exchange.answer)}.items():
            if name not in ("connection", "keep-alive", "transfer-encoding"):
                self.send_header(name, value)
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(exchange.answer[: exchange.cut_after])

    def ask(self, exchange, body):
        url = urlsplit(exchange.url)
        upstream = http.client.HTTPConnection("127.0.0.1", url.port)
        upstream.request(exchange.method, exchange.url.partition(url.netloc)[2], body, exchange.headers)
        response = upstream.getresponse()
        exchange.status = response.status
        exchange.answer_headers = {name.lower(): value for name, value in response.getheaders()}
        if response.getheader("content-type") == "text/event-stream":
            # The stream ends after each event, so its client must connect again for the next.
            while exchange.answer.count(b"data:") < (2 if "last-event-id" in exchange.headers else 1):
                exchange.answer += response.readline()
            exchange.answer += b"\n"
        else:
            exchange.answer = response.read()
        upstream.close()

    do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = forward

    def log_message(self, *_):
        pass
