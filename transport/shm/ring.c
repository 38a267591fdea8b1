/* The stream of bytes: one ring each way, and a byte on the socket for a peer that sleeps. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kv/base/descriptor.h"
#include "kv/base/flush.h"
#include "kv/base/fork.h"
#include "transport/shm/link.h"

static int map_rings(struct shm_link *shm, int fd)
{
	struct stat file;

	if (fstat(fd, &file) != 0 || file.st_size != sizeof(struct shm_rings))
		return fail(RPKV_UNSUPPORTED,
		            "the server's rings are not of this protocol; upgrade the older side");

	struct shm_rings *rings =
		map_unforked(sizeof(*rings), PROT_READ | PROT_WRITE, MAP_SHARED, fd);

	if (rings == MAP_FAILED)
		return fail_errno("cannot map a connection's rings");
	shm->rings = rings;
	shm->own = shm->gate != NULL ? &rings->server : &rings->client;
	shm->peer = shm->gate != NULL ? &rings->client : &rings->server;
	return RPKV_OK;
}

static int make_rings(struct shm_link *shm)
{
	const int fd = DESCRIPTOR_FROM(memfd_create("rpkv-rings", MFD_CLOEXEC | MFD_ALLOW_SEALING));

	if (fd < 0)
		return fail_errno("cannot make a connection's rings");

	/* Sealed, or a client could cut the file short and end the server with SIGBUS. */
	int status = ftruncate(fd, sizeof(struct shm_rings)) == 0 &&
	                             fcntl(fd, F_ADD_SEALS,
	                                   F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0
	                     ? map_rings(shm, fd)
	                     : fail_errno("cannot make a connection's rings");

	if (status == RPKV_OK)
		status = shm_hand_over(shm, fd);
	descriptor_close(fd);
	shm->files[shm->file_count++].fd = -1;
	return status;
}

int shm_rings_open(struct shm_link *shm)
{
	if (shm->gate != NULL)
		return make_rings(shm);
	shm_woken(&shm->base);
	if (shm->file_count > SHM_RINGS_FILE)
		return map_rings(shm, shm->files[SHM_RINGS_FILE].fd);
	if (shm->failure.status != RPKV_OK)
		return failure_report(&shm->failure);
	error_set_static("the server has not handed over its rings");
	return RPKV_AGAIN;
}

/* The sleeper states its wish and then looks; we change the ring and then look. */
static void wake_peer(const struct shm_link *shm, enum shm_wish wish)
{
	const int fd = shm->base.watch[0].fd;

	if (!(atomic_load(&shm->peer->wishes) & wish) ||
	    atomic_exchange(&shm->peer->wishes, 0) == 0)
		return;
	/* A full socket wakes the peer anyway. Otherwise it would sleep on, so end the link. */
	if (send(fd, "", 1, MSG_NOSIGNAL) < 0 && errno != EAGAIN)
		shutdown(fd, SHUT_WR);
}

static int fail_ring(struct shm_link *shm)
{
	return failure_keep(&shm->failure,
	                    fail(RPKV_INVALID, "the peer has overwritten its ring's counters"));
}

int shm_send(struct link *link, const void *bytes, size_t length, size_t *sent)
{
	struct shm_link *shm = (struct shm_link *)link;

	*sent = 0;
	if (shm->failure.status != RPKV_OK || shm->rings == NULL)
		return failure_report(&shm->failure);
	if (shm->sent - shm->peer_received + length > RING_BYTES)
		shm->peer_received = atomic_load(&shm->peer->received);
	if (shm->sent - shm->peer_received > RING_BYTES)
		return fail_ring(shm);

	const size_t count = min_u64(length, RING_BYTES - (shm->sent - shm->peer_received));
	const size_t start = shm->sent % RING_BYTES;
	const size_t first = min_u64(count, RING_BYTES - start);

	if (count == 0)
		return RPKV_OK;
	memcpy(shm->own->ring + start, bytes, first);
	copy_bytes(shm->own->ring, (const uint8_t *)bytes + first, count - first);
	if (shm->unfenced)
		flush_fence();
	shm->unfenced = false;
	shm->sent += count;
	*sent = count;
	atomic_store(&shm->own->sent, shm->sent);
	wake_peer(shm, WISH_BYTES);
	return RPKV_OK;
}

int shm_receive(struct link *link, void *bytes, size_t capacity, size_t *received)
{
	struct shm_link *shm = (struct shm_link *)link;

	*received = 0;
	if (shm->rings == NULL)
		return failure_report(&shm->failure);

	const size_t start = shm->received % RING_BYTES;

	/* The bytes are fetched with their count, so both cross between the cores at once. */
	__builtin_prefetch(shm->peer->ring + start);

	const uint64_t waiting = atomic_load(&shm->peer->sent) - shm->received;
	const size_t count = min_u64(waiting, capacity);
	const size_t first = min_u64(count, RING_BYTES - start);

	if (waiting > RING_BYTES)
		return fail_ring(shm);
	/* A departed peer's last words come first. */
	if (count == 0)
		return failure_report(&shm->failure);
	memcpy(bytes, shm->peer->ring + start, first);
	copy_bytes((uint8_t *)bytes + first, shm->peer->ring, count - first);
	shm->received += count;
	*received = count;
	atomic_store(&shm->own->received, shm->received);
	wake_peer(shm, WISH_ROOM);
	return RPKV_OK;
}

bool shm_arm(struct link *link, bool blocked)
{
	const struct shm_link *shm = (struct shm_link *)link;
	const bool greets = shm->gate == NULL && shm->handshake.greeting_moved < GREETING_BYTES;

	if (shm->failure.status != RPKV_OK || shm->rings == NULL)
		return shm->failure.status != RPKV_OK || greets || shm->file_count > SHM_RINGS_FILE;
	atomic_store(&shm->own->wishes, WISH_BYTES | (blocked ? WISH_ROOM : 0));
	return atomic_load(&shm->peer->sent) != shm->received ||
	       (blocked && shm->sent - atomic_load(&shm->peer->received) != RING_BYTES);
}
