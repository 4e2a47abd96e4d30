"""Usage: python-transfer.py MEBIBYTES. Moves a file up and down with each client; prints its peak memory in bytes."""

import asyncio
import filecmp
import os
import re
import sys
from pathlib import Path

from sluicefs import AsyncGateway, Gateway


def check():
    if not filecmp.cmp("up", "down", shallow=False):
        sys.exit("The file came back with other contents.")
    os.remove("down")


async def move():
    async with AsyncGateway() as gateway:
        fs = gateway.workspace("bench").fs
        await fs.upload("up", "/artifacts/async")
        await fs.download("/artifacts/async", "down")


with open("up", "wb") as file:
    for _ in range(int(sys.argv[1])):
        file.write(os.urandom(2**20))
with Gateway() as gateway:
    fs = gateway.workspace("bench").fs
    fs.upload("up", "/artifacts/sync")
    fs.download("/artifacts/sync", "down")
check()
asyncio.run(move())
check()
# getrusage would give the parent's peak if that was higher.
print(1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]))
