/*
 * The library's file descriptors. None is 0, 1 or 2, where the program's own output would land on
 * it. None stays open in a forked child, where it would keep a lock, a port or a connection alive.
 */
#ifndef KV_BASE_DESCRIPTOR_H
#define KV_BASE_DESCRIPTOR_H

/*
 * Between these, any of 0, 1 and 2 that is closed is taken by a stand-in on which reads and writes
 * fail as before. They go around a dependency's calls that open something. They nest, and keep
 * errno.
 */
void standard_descriptors_guard(void);
void standard_descriptors_unguard(void);

/* The result of a call that opens a descriptor, or gives -1. Close it with descriptor_close. */
#define DESCRIPTOR_FROM(call) (descriptor_begin(), descriptor_end(call))
void descriptor_begin(void);
int descriptor_end(int fd);

/* Takes -1, and keeps errno. */
void descriptor_close(int fd);

/* For a dependency's descriptor: a child closes it, from the first call until the second. */
void descriptor_list(int fd);
void descriptor_unlist(int fd);

#endif
