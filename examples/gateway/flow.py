#!/usr/bin/env python3
"""One task on a Sluice gateway, with nothing but Python's standard library.

    SLUICE_TOKEN=... python3 flow.py GATEWAY_URL INPUT_FILE OUTPUT_DIRECTORY

The platform makes a workspace and injects the file. An agent, with a token of its own, compresses it into
output/. The platform extracts that, and deletes the workspace. Files of any size take little memory.
"""

from __future__ import annotations

import gzip
import hashlib
import json
import os
import shutil
import sys
import tempfile
import urllib.error
import urllib.parse
import urllib.request
import uuid
from http.client import HTTPResponse
from pathlib import Path
from typing import Any, BinaryIO

PIECE_BYTES = 2**20
PART_BYTES = 16 * 2**20
MAX_PARTS = 10_000


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while piece := file.read(PIECE_BYTES):
            digest.update(piece)
    return digest.hexdigest()


def quoted(path: str) -> str:
    return urllib.parse.quote(path, errors="surrogateescape")


def put(signed: dict[str, Any], body: bytes | BinaryIO) -> None:
    """The URL is all the permission that this needs, so the token stays out of it."""
    headers = {"Content-Type": "application/octet-stream", **signed["headers"]}
    urllib.request.urlopen(urllib.request.Request(signed["url"], body, headers, method="PUT")).close()


class Api:
    def __init__(self, url: str, token: str) -> None:
        self.url = url
        self.token = token

    def open(self, method: str, route: str, headers: dict[str, str], body: bytes | None = None) -> HTTPResponse:
        request = urllib.request.Request(self.url + route, body, method=method)
        # A large file's download is a redirect to the blob store, which must get neither the token nor If-Match.
        for name, value in {"Authorization": f"Bearer {self.token}", **headers}.items():
            request.add_unredirected_header(name, value)
        response: HTTPResponse = urllib.request.urlopen(request)
        return response

    def call(self, method: str, route: str = "", body: Any = None) -> Any:
        is_json = isinstance(body, dict)
        headers = {"Content-Type": "application/json" if is_json else "application/octet-stream"}
        with self.open(method, route, headers, json.dumps(body).encode() if is_json else body) as response:
            return json.loads(response.read() or "null")

    def send(self, source: Path, path: str, inject: bool = False) -> Any:
        size = source.stat().st_size
        if size <= self.call("GET")["largeFileBytes"]:
            route = f"/inject{quoted(path)}?source={quoted(source.name)}" if inject else f"/files{quoted(path)}"
            return self.call("PUT", route, source.read_bytes())

        wanted = {"path": path, "size": size, "sha256": sha256_of(source)}
        if inject:
            wanted["inject"] = source.name
        if size > 2 * PART_BYTES:
            wanted["partBytes"] = max(PART_BYTES, size // MAX_PARTS + 1)
        upload = self.call("POST", "/uploads", wanted)
        with open(source, "rb") as file:
            if "parts" in upload:
                self.send_parts(upload, file)
            else:
                put(upload, file)
        return self.call("POST", f"/uploads/{upload['id']}/commit")

    def send_parts(self, upload: dict[str, Any], file: BinaryIO, attempts: int = 5) -> None:
        """After a failure, such as a URL that has expired, it asks what is missing and sends only that."""
        try:
            for part in upload["parts"]:
                if not part["done"]:
                    file.seek(part["offset"])
                    put(part, file.read(part["size"]))
                    attempts = 5
        except OSError:
            if attempts == 1:
                raise
            self.send_parts(self.call("GET", f"/uploads/{upload['id']}"), file, attempts - 1)

    def fetch(self, path: str, destination: Path, etag: str = "*") -> None:
        response = self.open("GET", f"/files{quoted(path)}?redirect=true", {"If-Match": etag})
        with response, open(destination, "wb") as file:
            shutil.copyfileobj(response, file, PIECE_BYTES)
            # A connection that breaks looks like the end of the file, but for this count.
            if response.length:
                raise OSError(f"The download of {path} broke off.")
            file.flush()
            os.fsync(file.fileno())


def work(agent: Api, name: str) -> None:
    """What a sandbox would do. Its token lets it read input/ and write output/, and not the other way round."""
    with tempfile.TemporaryDirectory() as scratch:
        plain, packed = Path(scratch, "plain"), Path(scratch, "packed")
        agent.fetch(f"/input/{name}", plain)
        with open(plain, "rb") as source, gzip.open(packed, "wb", compresslevel=1) as target:
            shutil.copyfileobj(source, target, PIECE_BYTES)
        agent.send(packed, f"/output/{name}.gz")


def extract(owner: Api, directory: Path) -> Any:
    received = []
    directory.mkdir(parents=True, exist_ok=True)
    for entry in owner.call("GET", "/extract")["files"]:
        destination = directory / Path(entry["path"]).relative_to("/output")
        if entry["type"] == "directory":
            destination.mkdir(exist_ok=True)
        elif entry["type"] == "file":
            owner.fetch(entry["path"], destination, entry["etag"])
            received.append({"path": entry["path"], "etag": entry["etag"], "sha256": sha256_of(destination)})
    return owner.call("POST", "/extract", {"files": received})


def main(url: str, token: str, source: Path, directory: Path) -> None:
    name = f"task-{uuid.uuid4().hex[:8]}"
    # Room for the input, and for an output that is a little larger.
    policy = {"quotas": [{"prefix": "/workspace", "bytes": 3 * source.stat().st_size + 2**20}]}
    Api(url, token).call("POST", "/v1/workspaces", {"id": name, "ttl": "1h", "policy": policy})
    owner = Api(f"{url}/v1/workspaces/{name}", token)
    print("injected", owner.send(source, f"/input/{source.name}", inject=True)["size"], "bytes")

    work(Api(owner.url, owner.call("POST", "/tokens", {"agent": "compressor"})["token"]), source.name)

    outcome = extract(owner, directory)
    print("extracted", *outcome["recorded"])
    if not outcome["taskEnded"]:
        sys.exit(f"Something was left in {name}: {outcome['skipped']}")
    owner.call("DELETE")


if __name__ == "__main__":
    if len(sys.argv) != 4 or "SLUICE_TOKEN" not in os.environ:
        sys.exit(__doc__)
    try:
        main(sys.argv[1].rstrip("/"), os.environ["SLUICE_TOKEN"], Path(sys.argv[2]), Path(sys.argv[3]))
    except urllib.error.HTTPError as error:
        sys.exit(f"{error.code}: {error.read().decode(errors='replace')}")
    except OSError as error:
        sys.exit(str(error))
