"""libnfs's synchronous calls, for the tests and the benchmark. Its own programs can only list, read and copy."""
import ctypes
import ctypes.util
import os
from ctypes import byref, c_char_p, c_uint64, c_void_p

lib = ctypes.CDLL(ctypes.util.find_library("nfs"))
lib.nfs_init_context.restype = lib.nfs_parse_url_dir.restype = lib.nfs_readdir.restype = c_void_p
lib.nfs_get_error.restype = c_char_p
PIECE = 2**20
# Version 6, which brought this call, swapped the buffer and the count.
IS_BUFFER_FIRST = hasattr(lib, "nfs_preadv")


class Entry(ctypes.Structure):
    _fields_ = [("next", c_void_p), ("name", c_char_p), ("inode", c_uint64), ("type", ctypes.c_uint32)]


class Client:
    def __init__(self, port):
        self.context = c_void_p(lib.nfs_init_context())
        # Traversing mounts asks for the list of exports, which rclone has no answer for.
        options = "version=3&dircache=0&autoreconnect=-1&auto-traverse-mounts=0"
        url = f"nfs://127.0.0.1/?nfsport={port}&mountport={port}&{options}"
        lib.nfs_parse_url_dir(self.context, url.encode())
        self.call("mount", "127.0.0.1", "/")

    def call(self, name, *args):
        """Any nfs_* function that returns a count or an errno."""
        given = [arg.encode() if isinstance(arg, str) else arg for arg in args]
        result = getattr(lib, f"nfs_{name}")(self.context, *given)
        if result < 0:
            raise OSError(-result, f"{name}: {lib.nfs_get_error(self.context)}")
        return result

    def create(self, path, mode=0o644):
        file = c_void_p()
        self.call("create", path, os.O_WRONLY | os.O_EXCL, mode, byref(file))
        return file

    def open(self, path, flags=os.O_RDONLY):
        file = c_void_p()
        self.call("open", path, flags, byref(file))
        return file

    def transfer(self, name, file, buffer):
        count = c_uint64(len(buffer))
        return self.call(name, file, *((buffer, count) if IS_BUFFER_FIRST else (count, buffer)))

    def write(self, file, data):
        while data:
            data = data[self.transfer("write", file, data[:PIECE]) :]

    def pieces(self, file, size=PIECE):
        buffer = ctypes.create_string_buffer(size)
        while count := self.transfer("read", file, buffer):
            yield ctypes.string_at(buffer, count)

    def put(self, path, data, mode=0o644):
        file = self.create(path, mode)
        self.write(file, data)
        self.call("close", file)

    def get(self, path):
        file = self.open(path)
        data = b"".join(self.pieces(file, 65536))
        self.call("close", file)
        return data

    def list(self, path):
        """Each name, with whether it is a directory."""
        directory, found = c_void_p(), {}
        self.call("opendir", path, byref(directory))
        while address := lib.nfs_readdir(self.context, directory):
            entry = Entry.from_address(address)
            if entry.name not in (b".", b".."):
                found[entry.name.decode()] = entry.type == 2
        lib.nfs_closedir(self.context, directory)
        return found
