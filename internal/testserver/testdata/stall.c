// A library for LD_PRELOAD. While the file STALL exists, each call that flushes to
// disk waits, after adding a byte to the file CAUGHT. The compiler is given both names.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

static void await_disk(void) {
	int saved = errno;
	if (access(STALL, F_OK) == 0) {
		int caught = open(CAUGHT, O_WRONLY | O_APPEND | O_CLOEXEC);
		if (caught >= 0) {
			(void)!write(caught, ".", 1);
			close(caught);
		}
		while (access(STALL, F_OK) == 0) {
			usleep(5000);
		}
	}
	errno = saved;
}

int fsync(int fd) {
	await_disk();
	return syscall(SYS_fsync, fd);
}

int fdatasync(int fd) {
	await_disk();
	return syscall(SYS_fdatasync, fd);
}
