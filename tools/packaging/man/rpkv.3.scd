rpkv(3) "rpkv @VERSION@" "rpkv manual"

# NAME

rpkv - a durable key-value store, embedded or across a network

# SYNOPSIS

```
#include <rpkv.h>

int  rpkv_open(const char *address, const rpkv_options *options,
               rpkv **db);
int  rpkv_put(rpkv *db, const void *key, size_t key_len,
              const void *value, size_t value_len);
int  rpkv_get(rpkv *db, const void *key, size_t key_len,
              const void **value, size_t *value_len);
int  rpkv_delete(rpkv *db, const void *key, size_t key_len);
void rpkv_close(rpkv *db);

cc program.c $(pkg-config --cflags --libs rpkv)
```

# DESCRIPTION

This page is an overview. The headers state each call's contract.

An address is a pool's path, which embeds the store in the calling process, or a
server's: shm://_PATH_, or _HOST_[:_PORT_] after tcp://, tls://, rdma:// or ofi://. For a
group, give its members' addresses with commas between. NULL options
are the defaults; begin your own with RPKV_OPTIONS_INIT.

A write that returns RPKV_OK survives the crash of any process and, where
rpkv_stats says so, loss of power. A value from a get is valid until the handle's
next call returns.

A handle belongs to one thread at a time. After *fork*(2), the child can only
close it, which frees memory, and must open its own. The
library never prints, exits, installs a signal handler or raises SIGPIPE.

# FUNCTIONS

*rpkv_create*, *rpkv_open*, *rpkv_close*
	Make a pool; open and close a handle.

*rpkv_put*, *rpkv_get*, *rpkv_delete*
	One key. A write is durable and visible when it returns.

*rpkv_append*, *rpkv_sync*
	A put that is durable at once and visible later; make appends visible.

*rpkv_write*, *rpkv_read*
	Several keys at one instant, with versions, conditions and expiry.

*rpkv_cursor_open*, *rpkv_cursor_next*, *rpkv_cursor_close*
	Walk the keys, or a snapshot of them, in no order.

*rpkv_cursor_open_range*, *rpkv_delete_range*
	Walk or delete a range of keys, in byte order.

*rpkv_keep_history*, *rpkv_follow*, *rpkv_follower_next*, *rpkv_follower_close*
	Keep the latest changes, and follow them from a position.

*rpkv_follower_position*, *rpkv_cursor_position*
	Where to go on after a follower's events, or after a snapshot.

*rpkv_group*, *rpkv_group_promote*, *rpkv_group_refound*, *rpkv_group_remove*
	Describe a group of servers, change its primary, or forget a member.

*rpkv_clients*, *rpkv_dismiss_client*
	List a server's connections, or end one.

*rpkv_grow*, *rpkv_upgrade*
	Grow a pool in place; bring it to the newest format.

*rpkv_submit_put*, *rpkv_submit_append*, *rpkv_submit_get*
	Queue an operation without blocking.

*rpkv_submit_delete*, *rpkv_submit_write*
	Likewise.

*rpkv_get_into*, *rpkv_read_into*, *rpkv_submit_get_into*
	Get values straight into your own buffers.

*rpkv_put_from*, *rpkv_append_from*, *rpkv_write_from*
	Write values straight from your own memory, which must not change meanwhile.

*rpkv_submit_put_from*, *rpkv_submit_append_from*, *rpkv_submit_write_from*
	Queue a write whose values stay in your memory until its callback.

*rpkv_register*, *rpkv_unregister*
	Let a NIC reach your buffers, so that values move without a copy.

*rpkv_poll*, *rpkv_pending*, *rpkv_fd*
	Send what is queued and run callbacks; count what is pending; a descriptor
	for *epoll*(7).

*rpkv_copy*, *rpkv_salvage*, *rpkv_check*
	Back up or resize a store; rescue a damaged pool; verify every record.

*rpkv_stats*, *rpkv_counters*
	Describe the store, and what one handle has done.

*rpkv_strerror*, *rpkv_errmsg*, *rpkv_version*
	Describe a status; explain this thread's last failure; name the release.

*rpkv_server_open*, *rpkv_server_run*, *rpkv_server_stop*, *rpkv_server_close*
	Serve a pool from your own program. They are in <rpkv_server.h>.

*rpkv_server_reload*
	Read a server's secrets and certificates again.

*rpkv_server_address*, *rpkv_server_metrics*
	Where a server listens; its metrics, in Prometheus's text format.

# RETURN VALUE

Calls return RPKV_OK, which is 0, or another enum rpkv_status. Only after
RPKV_UNKNOWN may a failed write have happened.

# SEE ALSO

*kvcli*(1), *kvserver*(1), and docs/library.md and docs/examples in

```
@DOCDIR@
```
