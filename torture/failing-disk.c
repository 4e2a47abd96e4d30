// Preloaded into a process, this fails the calls that change anything below $FAULT_ROOT: the $FAULT_AT-th one with
// $FAULT_ERRNO, and with $FAULT_LASTS all later ones too. Each such call appends a byte to $FAULT_LOG.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

static char root[PATH_MAX];
static int at, code, lasts, calls, log_fd = -1;

__attribute__((constructor)) static void start(void) {
  snprintf(root, sizeof root, "%s/", getenv("FAULT_ROOT"));
  at = atoi(getenv("FAULT_AT"));
  code = atoi(getenv("FAULT_ERRNO"));
  lasts = getenv("FAULT_LASTS") != NULL;
  log_fd = syscall(SYS_openat, AT_FDCWD, getenv("FAULT_LOG"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  unsetenv("LD_PRELOAD");
}

static int fails(const char *path, int takes_room) {
  if (log_fd < 0 || strncmp(path, root, strlen(root)) != 0 || (code == ENOSPC && !takes_room)) return 0;
  int call = __atomic_add_fetch(&calls, 1, __ATOMIC_SEQ_CST);
  syscall(SYS_write, log_fd, ".", 1);
  if (at == 0 || call < at || (call > at && !lasts)) return 0;
  errno = code;
  return 1;
}

static int fails_on(int fd, int takes_room) {
  char link[32], path[PATH_MAX] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  return readlink(link, path, sizeof path - 1) > 0 && fails(path, takes_room);
}

#define WRAP(type, name, failure, parameters, arguments) \
  type name parameters { return failure ? -1 : ((type(*) parameters)dlsym(RTLD_NEXT, #name))arguments; }

WRAP(ssize_t, write, fails_on(fd, 1), (int fd, const void *data, size_t size), (fd, data, size))
WRAP(ssize_t, pwrite64, fails_on(fd, 1), (int fd, const void *data, size_t size, off64_t to), (fd, data, size, to))
WRAP(int, fsync, fails_on(fd, 1), (int fd), (fd))
WRAP(int, fdatasync, fails_on(fd, 1), (int fd), (fd))
WRAP(int, syncfs, fails_on(fd, 1), (int fd), (fd))
WRAP(int, ftruncate64, fails_on(fd, 0), (int fd, off64_t size), (fd, size))
WRAP(int, mkdir, fails(path, 1), (const char *path, mode_t mode), (path, mode))
WRAP(int, link, fails(to, 1), (const char *from, const char *to), (from, to))
WRAP(int, symlink, fails(to, 1), (const char *from, const char *to), (from, to))
WRAP(int, rename, fails(to, access(to, F_OK) != 0), (const char *from, const char *to), (from, to))
WRAP(int, unlink, fails(path, 0), (const char *path), (path))
WRAP(int, rmdir, fails(path, 0), (const char *path), (path))
WRAP(int, chmod, fails(path, 0), (const char *path, mode_t mode), (path, mode))

int open64(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  if (flags & O_CREAT && access(path, F_OK) != 0 && fails(path, 1)) return -1;
  return syscall(SYS_openat, AT_FDCWD, path, flags | O_LARGEFILE, mode);
}
