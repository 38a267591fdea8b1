/* libpmemobj aborts when one of its own syncs fails. These keep a failing disk away from it. */
#ifndef KV_POOL_DISK_GUARD_H
#define KV_POOL_DISK_GUARD_H

/* Rewrites and syncs the page that pmemobj_open will. Returns 0 or an errno value. */
int disk_guard_try_file(int fd);

/* The same before pmemobj_create, with a file of no name. 0 where none can be made. */
int disk_guard_try_folder(const char *folder);

/* Before pmemobj_close of an ordinary file: what it then writes stays in this process. */
void disk_guard_detach(void *base);

#endif
