/* One shm:// link. Once it is established, its socket carries only descriptors and wake-ups. */
#ifndef TRANSPORT_SHM_LINK_H
#define TRANSPORT_SHM_LINK_H

#include <stdatomic.h>

#include "kv/base/buffer.h"
#include "kv/base/bytes.h"
#include "transport/failure.h"
#include "transport/handshake.h"
#include "transport/shm/shm.h"

#define RING_BYTES (32 * KIB)
/* The rings; the pool to write; the pool to read; the table. */
#define SHM_MOST_FILES 4
#define SHM_RINGS_FILE 0

enum shm_wish {
	WISH_BYTES = 1 << 0,
	WISH_ROOM = 1 << 1,
};

/* What one side writes, and the other only reads; but the other clears `wishes`. */
struct shm_side {
	_Alignas(CACHE_LINE) _Atomic uint64_t sent;
	_Alignas(CACHE_LINE) _Atomic uint64_t received;
	_Alignas(CACHE_LINE) _Atomic uint32_t wishes; /* what it sleeps for */
	_Alignas(CACHE_LINE) uint8_t ring[RING_BYTES];
};

struct shm_rings {
	struct shm_side server;
	struct shm_side client;
};

/* In a server, `fd` is the original that it has handed over a descriptor for. */
struct shm_file {
	int fd;
	bool writable;
	uint8_t *mapping;
	uint64_t bytes;
	uint8_t *populated; /* a flag for each stretch whose pages a writer has mapped; or NULL */
};

struct shm_link {
	struct link base;
	struct gate *gate; /* NULL in a client */
	bool admitted;
	struct handshake handshake;
	struct failure failure;

	struct shm_rings *rings; /* NULL until it is established */
	struct shm_side *own;
	struct shm_side *peer;
	/* Kept here, since the peer can write anything into the rings. */
	uint64_t sent;
	uint64_t received;
	uint64_t peer_received;

	struct shm_file files[SHM_MOST_FILES];
	struct buffer outgrown; /* a struct shm_file for each mapping that a longer one replaced */
	uint32_t file_count;
	uint64_t ticket;
	bool unfenced; /* streaming stores may still be overtaken */
};

/* Sends a descriptor, which becomes the client's next file. */
int shm_hand_over(struct shm_link *shm, int fd);

/* Takes wake-ups, descriptors and a departure from the socket. */
void shm_woken(struct link *link);

/* The server makes the rings and the client maps them. RPKV_AGAIN until they have come. */
int shm_rings_open(struct shm_link *shm);
int shm_send(struct link *link, const void *bytes, size_t length, size_t *sent);
int shm_receive(struct link *link, void *bytes, size_t capacity, size_t *received);
bool shm_arm(struct link *link, bool blocked);

extern const struct one_sided shm_one_sided;

#endif
