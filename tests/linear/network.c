#include "tests/linear/network.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define FAR_HOST "192.0.2.2"
#define FAR_IS_AT "neighbour replace " FAR_HOST " dev near lladdr 02:00:00:00:00:"

static int far_namespace = -1;

/* Gives lines to ip, in this process's namespace. */
static bool run_ip(const char *commands)
{
	int ends[2], status;

	if (pipe2(ends, O_CLOEXEC) != 0)
		return false;
	dprintf(ends[1], "%s\n", commands);
	close(ends[1]);

	const pid_t pid = fork();

	if (pid == 0) {
		dup2(ends[0], STDIN_FILENO);
		execlp("ip", "ip", "-batch", "-", (char *)NULL);
		perror("ip");
		_exit(EXIT_FAILURE);
	}
	close(ends[0]);
	return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
}

/* So that ip keeps the rights that this process has in its own user namespace. */
static bool become_namespace_root(void)
{
	const uid_t user = geteuid();

	if (unshare(CLONE_NEWUSER) != 0)
		return false;

	const int map = open("/proc/self/uid_map", O_WRONLY | O_CLOEXEC);
	const bool mapped = map >= 0 && dprintf(map, "0 %u 1\n", user) > 0;

	if (map >= 0)
		close(map);
	return mapped;
}

/* It is inherited, so that ip can name it. */
static int enter_new_namespace(void)
{
	return unshare(CLONE_NEWNET) == 0 ? open("/proc/self/ns/net", O_RDONLY) : -1;
}

/* Fixed neighbours, since a failed ARP would tell the sender of the cut. */
static bool raise_end(const char *name, const char *host, const char *peer, int peer_number)
{
	char commands[256];

	snprintf(commands, sizeof(commands),
	         "link set lo up\naddress add %s/24 dev %s\nlink set %s up\n"
	         "neighbour add %s lladdr 02:00:00:00:00:0%d dev %s",
	         host, name, name, peer, peer_number, name);
	return run_ip(commands);
}

bool network_make(void)
{
	char wire[160];

	if (!become_namespace_root() || (far_namespace = enter_new_namespace()) < 0)
		return false;

	const int near_namespace = enter_new_namespace();

	if (near_namespace < 0)
		return false;
	snprintf(wire, sizeof(wire),
	         "link add near address 02:00:00:00:00:01 type veth "
	         "peer name far address 02:00:00:00:00:02 netns /proc/self/fd/%d",
	         far_namespace);

	const bool made = run_ip(wire) && network_move_far() &&
	                  raise_end("far", FAR_HOST, NEAR_HOST, 1) &&
	                  setns(near_namespace, CLONE_NEWNET) == 0 &&
	                  raise_end("near", NEAR_HOST, FAR_HOST, 2);

	close(near_namespace);
	return made;
}

bool network_move_far(void)
{
	return setns(far_namespace, CLONE_NEWNET) == 0;
}

/* An end drops the frames that are for another hardware address. */
bool network_cut(enum loss loss)
{
	if (loss == LOSE_REQUESTS)
		return run_ip("link set near address 02:00:00:00:00:09\n" FAR_IS_AT "02");
	return run_ip(FAR_IS_AT "09");
}

bool network_mend(void)
{
	return run_ip("link set near address 02:00:00:00:00:01\n" FAR_IS_AT "02");
}
