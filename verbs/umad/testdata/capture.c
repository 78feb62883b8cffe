/*
 * Preloaded into smpquery, this stands in for the kernel beneath stock libibmad and
 * libibumad. It moves /sys to $SYSROOT, accepts any ioctl on a umad node, and at
 * the first write there prints the frame and exits.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int umad = -1;

static const char *moved(const char *path)
{
	static char inside[4096];
	if (strncmp(path, "/sys/", 5))
		return path;
	snprintf(inside, sizeof inside, "%s%s", getenv("SYSROOT"), path + 4);
	return inside;
}

int open(const char *path, int flags, ...)
{
	if (!strncmp(path, "/dev/infiniband/", 16))
		return umad = syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR);
	return syscall(SYS_openat, AT_FDCWD, moved(path), flags, 0600);
}

DIR *opendir(const char *path)
{
	__typeof__(opendir) *real = dlsym(RTLD_NEXT, "opendir");
	return real(moved(path));
}

int scandir(const char *path, struct dirent ***list, int (*filter)(const struct dirent *),
	    int (*compare)(const struct dirent **, const struct dirent **))
{
	return scandirat(AT_FDCWD, moved(path), list, filter, compare);
}

int ioctl(int fd, unsigned long request, void *argument)
{
	return fd == umad ? 0 : syscall(SYS_ioctl, fd, request, argument);
}

ssize_t write(int fd, const void *data, size_t size)
{
	if (fd == umad)
		_exit(syscall(SYS_write, STDOUT_FILENO, data, size) != (long)size);
	return syscall(SYS_write, fd, data, size);
}
