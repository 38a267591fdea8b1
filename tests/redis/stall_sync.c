/*
 * Preloaded into a server. A sync that finds the file `stall` renames it to `stalled`, and waits
 * until that is removed. Each sync adds a byte to the file `syncs`.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int msync(void *address, size_t length, int flags)
{
	const int tally = open("syncs", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

	if (tally >= 0) {
		(void)!write(tally, ".", 1);
		close(tally);
	}
	if (rename("stall", "stalled") == 0)
		while (access("stalled", F_OK) == 0)
			usleep(1000);
	return (int)syscall(SYS_msync, address, length, flags);
}
