/* The Unix socket: listening, connecting, admission and closing. */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "kv/base/descriptor.h"
#include "transport/shm/link.h"

#define SOCKET_MODE 0600

struct shm_listener {
	struct listener base;
	struct gate *gate;
	int spare_fd;
	struct stat file;
};

static struct sockaddr_un name_of(const struct address *address)
{
	struct sockaddr_un name = {.sun_family = AF_UNIX};

	memcpy(name.sun_path, address->host, strnlen(address->host, sizeof(name.sun_path) - 1));
	return name;
}

/* A connected socket, or -1 with errno. */
static int dial(const struct address *address)
{
	const struct sockaddr_un name = name_of(address);
	const int fd = socket_open(AF_UNIX);

	if (fd < 0 || connect(fd, (const struct sockaddr *)&name, sizeof(name)) == 0)
		return fd;

	descriptor_close(fd);
	return -1;
}

/* Removes a socket that a killed server left, and nothing else. */
static int clear_path(const struct address *address)
{
	struct stat file;

	if (lstat(address->host, &file) != 0)
		return RPKV_OK;
	if (!S_ISSOCK(file.st_mode))
		return fail(RPKV_BUSY, "%s exists and is no socket; choose another path",
		            address->host);

	const int fd = dial(address);

	if (fd < 0 && errno == ECONNREFUSED)
		return unlink(address->host) == 0
		               ? RPKV_OK
		               : fail_errno("cannot remove the old socket %s", address->host);
	descriptor_close(fd);
	return fail(RPKV_BUSY,
	            "shm://%s is in use; stop what listens there, or choose another path",
	            address->host);
}

static int shm_listen(const struct address *address, struct gate *gate, struct listener **listener)
{
	const struct sockaddr_un name = name_of(address);
	int status = clear_path(address);

	if (status != RPKV_OK)
		return status;

	struct shm_listener *shm = calloc(1, sizeof(*shm));

	if (shm == NULL)
		return fail_memory();

	const int fd = socket_open(AF_UNIX);

	/* The mode comes first, so that the file is never open to others. */
	if (fd < 0 || fchmod(fd, SOCKET_MODE) != 0 ||
	    bind(fd, (const struct sockaddr *)&name, sizeof(name)) != 0 ||
	    listen(fd, SOMAXCONN) != 0 || lstat(address->host, &shm->file) != 0) {
		status = fail_errno("cannot listen on shm://%s; check its folder", address->host);
		descriptor_close(fd);
		free(shm);
		return status;
	}
	shm->base = (struct listener){
		.transport = &shm_transport, .address = *address, .fd = fd, .loopback = true};
	shm->gate = gate;
	shm->spare_fd = socket_spare();
	*listener = &shm->base;
	return RPKV_OK;
}

static void shm_stop(struct listener *listener)
{
	struct shm_listener *shm = (struct shm_listener *)listener;
	struct stat file;

	if (lstat(listener->address.host, &file) == 0 && file.st_dev == shm->file.st_dev &&
	    file.st_ino == shm->file.st_ino)
		unlink(listener->address.host);
	descriptor_close(shm->spare_fd);
	descriptor_close(listener->fd);
	free(shm);
}

/* Takes over `fd`, also when it fails. */
static int new_link(int fd, struct gate *gate, struct link **link)
{
	struct shm_link *shm = calloc(1, sizeof(*shm));

	if (shm == NULL) {
		descriptor_close(fd);
		return fail_memory();
	}
	shm->base = (struct link){.transport = &shm_transport,
	                          .watch = {{.fd = fd, .events = POLLIN}, {.fd = -1}},
	                          .epoll_fd = -1};
	shm->gate = gate;
	if (gate != NULL)
		socket_name_peer(fd, shm->base.peer);
	*link = &shm->base;
	return RPKV_OK;
}

static int shm_accept(struct listener *listener, struct link **link)
{
	struct shm_listener *shm = (struct shm_listener *)listener;
	int fd = -1;
	const int status = socket_accept(listener->fd, &shm->spare_fd, &fd);

	return status == RPKV_OK ? new_link(fd, shm->gate, link) : status;
}

static int shm_connect(const struct address *address, const struct secret *secret, uint32_t attempt,
                       struct link **link)
{
	const int fd = dial(address);

	(void)attempt;
	if (fd < 0 && errno == EACCES)
		return fail(RPKV_DENIED,
		            "no permission for the socket; run as the server's user, or join its "
		            "group if --socket-mode admits that");
	if (fd < 0) {
		error_set_errno("the connection failed");
		return fail(RPKV_IO, "%s; check that a server listens there", rpkv_errmsg());
	}

	const int status = new_link(fd, NULL, link);

	if (status == RPKV_OK)
		greeting_make(secret, ((struct shm_link *)*link)->handshake.greeting);
	return status;
}

static int shm_establish(struct link *link)
{
	struct shm_link *shm = (struct shm_link *)link;
	const int fd = link->watch[0].fd;
	int status = RPKV_OK;

	if (shm->rings != NULL || shm->failure.status != RPKV_OK)
		return failure_report(&shm->failure);
	if (!shm->admitted)
		status = shm->gate == NULL ? handshake_as_client(&shm->handshake, fd)
		                           : handshake_as_server(&shm->handshake, fd, shm->gate,
		                                                 &link->admission);
	shm->admitted = status == RPKV_OK;
	if (shm->admitted)
		status = shm_rings_open(shm);
	return status == RPKV_OK || status == RPKV_AGAIN ? status
	                                                 : failure_keep(&shm->failure, status);
}

static void shm_forget(struct link *link)
{
	struct shm_link *shm = (struct shm_link *)link;

	for (uint32_t i = 0; i < shm->file_count; i++)
		free(shm->files[i].populated);
	buffer_free(&shm->outgrown);
}

static void shm_close(struct link *link)
{
	struct shm_link *shm = (struct shm_link *)link;

	for (uint32_t i = 0; shm->gate == NULL && i < shm->file_count; i++) {
		if (shm->files[i].mapping != NULL)
			munmap(shm->files[i].mapping, shm->files[i].bytes);
		descriptor_close(shm->files[i].fd);
	}
	for (struct shm_file old; buffer_length(&shm->outgrown) > 0;
	     buffer_consume(&shm->outgrown, sizeof(old))) {
		memcpy(&old, buffer_data(&shm->outgrown), sizeof(old));
		munmap(old.mapping, old.bytes);
	}
	if (shm->rings != NULL)
		munmap(shm->rings, sizeof(*shm->rings));
	descriptor_close(link->watch[0].fd);
	shm_forget(link);
	free(shm);
}

const struct transport shm_transport = {
	.polls_memory = true,
	.one_sided = &shm_one_sided,
	.listen = shm_listen,
	.accept = shm_accept,
	.stop = shm_stop,
	.connect = shm_connect,
	.establish = shm_establish,
	.send = shm_send,
	.receive = shm_receive,
	.arm = shm_arm,
	.woken = shm_woken,
	.close = shm_close,
	.forget = shm_forget,
};
