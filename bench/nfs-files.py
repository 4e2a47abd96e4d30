"""One job on small files through libnfs. Prints its milliseconds, and then what it found."""
import hashlib
import sys
import time

import libnfs

job, port, count = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
PER_DIRECTORY = 20
directories = [f"/d{i}" for i in range((count + PER_DIRECTORY - 1) // PER_DIRECTORY)]
paths = [f"{directories[i // PER_DIRECTORY]}/f{i}" for i in range(count)]
nfs = libnfs.Client(port)


def create():
    for directory in directories:
        nfs.call("mkdir", directory)
    for path in paths:
        nfs.put(path, hashlib.shake_128(path.encode()).digest(4096))
    return sum(len(nfs.list(directory)) for directory in directories)


def read():
    digest = hashlib.sha256()
    for directory in directories:
        for name in sorted(nfs.list(directory)):
            digest.update(nfs.get(f"{directory}/{name}"))
    return digest.hexdigest()


def remove():
    for path in paths:
        nfs.call("unlink", path)
    for directory in directories:
        nfs.call("rmdir", directory)
    return len(nfs.list("/"))


start = time.perf_counter()
found = {"create": create, "read": read, "remove": remove}[job]()
print(1000 * (time.perf_counter() - start), found)
