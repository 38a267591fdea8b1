/* The layouts and limits inside shm://, rdma:// and ofi://. test_framing.c pins their behaviour. */
#include "transport/channel/channel.h"
#include "transport/shm/link.h"

#define PINNED(name, value) _Static_assert((name) == (value), #name " is released")
#define FIELD(type, field, offset, bytes)                                                          \
	_Static_assert(offsetof(struct type, field) == (offset) &&                                 \
	                       sizeof(((struct type *)NULL)->field) == (bytes),                    \
	               #type "." #field " is released")

/* A released client refuses rings of any other size, and closes a fifth descriptor. */
PINNED(sizeof(struct shm_rings), 65920);
PINNED(SHM_MOST_FILES, 4);
PINNED(SHM_RINGS_FILE, 0);
PINNED(WISH_BYTES, 1);
PINNED(WISH_ROOM, 2);

FIELD(shm_rings, server, 0, 32960);
FIELD(shm_rings, client, 32960, 32960);

FIELD(shm_side, sent, 0, 8);
FIELD(shm_side, received, 64, 8);
FIELD(shm_side, wishes, 128, 4);
FIELD(shm_side, ring, 192, 32768);

/* Neither side tells the other these, and each ends a connection that breaks them. */
PINNED(SLOT_BYTES, 4096);
PINNED(DATA_CREDITS, 10);
PINNED(CREDIT_BATCH, 5);
PINNED(RECEIVE_SLOTS, 12);

PINNED(sizeof(struct region_key), 64);
