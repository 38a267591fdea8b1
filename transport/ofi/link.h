/* The state that the files of ofi:// share. */
#ifndef TRANSPORT_OFI_LINK_H
#define TRANSPORT_OFI_LINK_H

#include "transport/channel/channel.h"
#include "transport/ofi/library.h"

/* verbs keeps a byte of the connect data, so the greeting travels without its constant first. */
#define GREETING_OMITTED 1

struct ofi_link {
	struct channel channel;
	struct provider provider;
	bool is_client; /* then the provider is its own; a server's links share the listener's */
	struct fid_ep *endpoint;
	struct fid_eq *events;
	struct fid_cq *completions;
	struct local_memory messages;
	struct local_memory staging; /* the ring, then a word for flushes to read into */

	/* A client's, until its peer is found. */
	struct device_search search;
	struct ip_address peer;
	struct secret secret;

	struct operation operations[];
};

struct ofi_window {
	struct channel_window base;
	uint64_t address;
	uint64_t key;
};

struct ofi_memory {
	struct channel_memory base;
	struct fid_mr *registration; /* NULL where the provider wants none */
	void *descriptor;
	size_t pinned_bytes;
};

struct ofi_listener {
	struct listener base;
	struct gate *gate;
	struct provider provider;
	struct fid_eq *events;
	struct fid_pep *endpoint;
};

/* An entry of an event queue, or its error. */
struct connection_event {
	uint32_t kind;
	int error;
	struct fi_info *request; /* of FI_CONNREQ; the caller frees it */
	uint8_t data[256];       /* the peer's, padded with zeros */
};

/* link.c */

/* These are the transport's own calls; see transport.h. */
int ofi_link_connect(const struct transport *transport, const struct address *address,
                     const struct secret *secret, uint32_t attempt, struct link **link);
int ofi_link_establish(struct link *link);
void ofi_link_woken(struct link *link);
void ofi_link_close(struct link *link);
bool ofi_link_arm(struct link *link, bool blocked);

/* False if there is none. */
bool ofi_next_event(struct fid_eq *events, struct connection_event *event);

/*
 * A server's endpoint with its receives posted, ready to accept. Unless memory ran out, `*link`
 * is set also on failure, for the caller to close.
 */
int ofi_link_accept(const struct transport *transport, const struct provider *provider,
                    struct fi_info *request, struct ofi_link **link);

int ofi_fail_to_connect(int result);

/* listener.c */

int ofi_listen(const struct address *address, struct gate *gate, struct listener **listener);
int ofi_accept(struct listener *listener, struct link **link);
void ofi_stop(struct listener *listener);

/* driver.c */

extern const struct channel_driver ofi_driver;

/* RPKV_IO, with what `error` means for a connection that was up. */
int ofi_fail_connection(int error);

/* memory.c */

int ofi_memory_open(struct channel *channel, void *base, size_t length,
                    struct channel_memory **memory);
void ofi_memory_close(struct channel_memory *memory);

/* region.c */

extern const struct one_sided ofi_one_sided;

int ofi_window_open(const struct region_key *key, struct channel_window **window);
void ofi_window_close(struct channel_window *window);

#endif
