/* What an established link's socket carries: descriptors, wake-ups and the peer's departure. */
#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "kv/base/descriptor.h"
#include "transport/shm/link.h"

union one_descriptor {
	struct cmsghdr header;
	uint8_t bytes[CMSG_SPACE(sizeof(int))];
};

int shm_hand_over(struct shm_link *shm, int fd)
{
	uint8_t byte = 0;
	union one_descriptor control = {.header = {CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS}};
	const struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
	                               .msg_iovlen = 1,
	                               .msg_control = &control,
	                               .msg_controllen = sizeof(control)};

	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	if (sendmsg(shm->base.watch[0].fd, &message, MSG_NOSIGNAL) != 1)
		return fail_errno("cannot hand a descriptor to a client");
	return RPKV_OK;
}

static void keep_descriptor(struct shm_link *shm, int fd)
{
	if (shm->file_count < SHM_MOST_FILES)
		shm->files[shm->file_count++].fd = fd;
	else
		descriptor_close(fd);
}

/* Returns the descriptor that came with the bytes, or -1. */
static int receive(const struct shm_link *shm, struct msghdr *message, ssize_t *count)
{
	int fd = -1;

	*count = recvmsg(shm->base.watch[0].fd, message, MSG_CMSG_CLOEXEC);
	if (*count > 0 && message->msg_controllen > 0)
		memcpy(&fd, (const uint8_t *)message->msg_control + CMSG_LEN(0), sizeof(fd));
	return fd;
}

/* Returns whether more may wait. A server offers no room for descriptors, so it gets none. */
static bool drain_socket(struct shm_link *shm)
{
	uint8_t wake_ups[256];
	union one_descriptor control;
	struct msghdr message = {.msg_iov = &(struct iovec){wake_ups, sizeof(wake_ups)},
	                         .msg_iovlen = 1,
	                         .msg_control = &control,
	                         .msg_controllen = shm->gate == NULL ? CMSG_LEN(sizeof(int)) : 0};
	ssize_t count = 0;
	const int fd = shm->gate == NULL ? DESCRIPTOR_FROM(receive(shm, &message, &count))
	                                 : receive(shm, &message, &count);

	if (count < 0 && (errno == EAGAIN || errno == EINTR))
		return false;
	if (count <= 0) {
		failure_keep(&shm->failure, fail(RPKV_IO, "the peer closed the connection"));
		return false;
	}
	if (shm->gate != NULL)
		return false;
	if (message.msg_flags & MSG_CTRUNC)
		failure_keep(&shm->failure,
		             fail(RPKV_IO, "no file descriptor is left for the server's memory; "
		                           "raise the limit (ulimit -n)"));
	if (fd >= 0)
		keep_descriptor(shm, fd);
	return fd >= 0 || count == sizeof(wake_ups);
}

/* Touching what a mapped file has lost is SIGBUS. The server will have noticed by the next link. */
static void check_files(struct shm_link *shm)
{
	struct stat file;

	for (uint32_t i = 0; i < shm->file_count; i++)
		if (shm->files[i].mapping != NULL && fstat(shm->files[i].fd, &file) == 0 &&
		    S_ISREG(file.st_mode) && (uint64_t)file.st_size < shm->files[i].bytes)
			failure_keep(&shm->failure, fail(RPKV_IO, "the pool's file was cut short"));
}

void shm_woken(struct link *link)
{
	struct shm_link *shm = (struct shm_link *)link;

	/* Before admission, the socket's bytes are the handshake's. */
	while (shm->admitted && shm->failure.status == RPKV_OK && drain_socket(shm))
		;
	check_files(shm);
}
