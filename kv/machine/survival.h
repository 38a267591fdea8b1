/* Whether there are good grounds to say that a synced file survives loss of power. */
#ifndef KV_MACHINE_SURVIVAL_H
#define KV_MACHINE_SURVIVAL_H

/* Why there are none. Each is a constant. */
struct survival_doubt {
	const char *cause;
	const char *remedy;
};

/*
 * Sets `doubt`, to NULL if the file or folder survives. `fd` may be O_PATH, and `path` is only for
 * messages. `root` goes in front of /sys and /proc, and is empty but in tests. It fails, with no
 * verdict, if the process lacks the memory or the descriptors to look.
 */
int survival_judge(const char *root, int fd, const char *path, const struct survival_doubt **doubt);

#endif
