#include "transport/rdma_library.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kv/base/error.h"
#include "transport/allowance.h"
#include "transport/resolve.h"

#define CONNECTION_MANAGER "/dev/infiniband/rdma_cm"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t log_captured = PTHREAD_ONCE_INIT;

static _Thread_local struct {
	bool fresh;
	int cause;
	char text[256];
} reason;

/* The first error is the cause; later ones come from undoing the call. */
__attribute__((format(printf, 5, 6))) static void keep_reason(enum rpma_log_level level,
                                                              const char *file, const int line,
                                                              const char *function,
                                                              const char *format, ...)
{
	const int cause = errno;
	va_list arguments;

	(void)file;
	(void)line;
	(void)function;
	if (level > RPMA_LOG_LEVEL_ERROR || reason.fresh)
		return;
	va_start(arguments, format);
	vsnprintf(reason.text, sizeof(reason.text), format, arguments);
	va_end(arguments);
	reason.text[strcspn(reason.text, "\n")] = '\0';
	reason.fresh = true;
	reason.cause = cause;
	errno = cause;
}

static void capture_log(void)
{
	rpma_log_set_function(keep_reason);
}

void library_lock(void)
{
	pthread_once(&log_captured, capture_log);
	pthread_mutex_lock(&mutex);
	reason.fresh = false;
	reason.cause = 0;
}

void library_unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

const char *library_reason(int result)
{
	const bool logged = reason.fresh;

	reason.fresh = false;
	return logged ? reason.text : rpma_err_2str(result);
}

int library_errno(void)
{
	return reason.cause;
}

static int check_machine(void)
{
	if (access(CONNECTION_MANAGER, R_OK | W_OK) == 0)
		return RPKV_OK;
	if (errno == EACCES || errno == EPERM)
		return fail(RPKV_DENIED,
		            "no permission to use RDMA; give this user access to %s, or use tcp://",
		            CONNECTION_MANAGER);
	return fail(RPKV_UNSUPPORTED,
	            "this machine has no RDMA device (%s is missing); use tcp://, "
	            "or load rdma_ucm and add one (`rdma link add rxe0 type rxe netdev NIC`)",
	            CONNECTION_MANAGER);
}

static int numeric_host(const struct address *address, uint32_t turn, char host[NI_MAXHOST])
{
	struct endpoint endpoint;
	const int status = resolve_endpoint(address, turn, &endpoint);

	if (status != RPKV_OK)
		return status;
	if (endpoint_is_wildcard(&endpoint))
		return fail(RPKV_INVALID,
		            "rdma:// cannot use the wildcard address %s, since memory is "
		            "registered with one device; name that device's IP address",
		            address->host);
	return endpoint_spell(&endpoint, host);
}

int fail_no_device(const char *host)
{
	return fail(RPKV_UNSUPPORTED,
	            "no RDMA device on this machine serves %s; use an address on an "
	            "interface that `rdma link` shows, or use tcp://",
	            host);
}

int device_open(const struct address *address, uint32_t turn, enum rpma_util_ibv_context_type side,
                struct device *device)
{
	struct ibv_context *context = NULL;
	int status = check_machine();

	device->peer = NULL;
	if (status == RPKV_OK)
		status = numeric_host(address, turn, device->host);
	if (status != RPKV_OK)
		return status;
	library_lock();

	int result = rpma_utils_get_ibv_context(device->host, side, &context);

	if (result == 0 && context != NULL)
		result = rpma_peer_new(context, &device->peer);
	library_unlock();
	if (device->peer != NULL)
		return RPKV_OK;
	if (result == 0 || library_errno() == ENODEV || library_errno() == EADDRNOTAVAIL)
		return fail_no_device(device->host);
	return fail(RPKV_IO, "cannot reach %s over RDMA: %s; check the address and `rdma link`",
	            device->host, library_reason(result));
}

void peer_close(struct rpma_peer **peer)
{
	library_lock();
	rpma_peer_delete(peer);
	library_unlock();
}

int connection_config(uint32_t send_depth, uint32_t receive_depth, struct rpma_conn_cfg **config)
{
	if (rpma_conn_cfg_new(config) != 0)
		return fail_memory();
	rpma_conn_cfg_set_sq_size(*config, send_depth);
	rpma_conn_cfg_set_rq_size(*config, receive_depth);
	/* After an error every request completes, signalled or not. */
	rpma_conn_cfg_set_cq_size(*config, send_depth + receive_depth);
	return RPKV_OK;
}

int memory_register(struct rpma_peer *peer, void *base, size_t length, int usage,
                    struct rpma_mr_local **registration)
{
	library_lock();

	const int result = rpma_mr_reg(peer, base, length, usage, registration);

	library_unlock();
	if (result == 0)
		return RPKV_OK;

	const int cause = library_errno();
	const char *text = library_reason(result);

	/* EPERM is what a limit of 0 gives. */
	if (result == RPMA_E_NOMEM || cause == ENOMEM || cause == EPERM || cause == EAGAIN)
		return fail(RPKV_BUSY, "no locked memory is left to register %zu bytes (%s); %s",
		            length, text, LOCKED_MEMORY_REMEDY);
	if (cause == EOPNOTSUPP || cause == EFAULT)
		return fail(RPKV_UNSUPPORTED,
		            "the RDMA device cannot reach this memory (%s); one-sided access needs "
		            "device DAX, tmpfs, or fsdax and a NIC with on-demand paging",
		            text);
	return fail(RPKV_IO,
	            "cannot register %zu bytes with the RDMA device: %s; "
	            "check `rdma link` and the kernel's log",
	            length, text);
}

void memory_deregister(struct rpma_mr_local **registration)
{
	library_lock();
	rpma_mr_dereg(registration);
	library_unlock();
}

int pinned_open(struct rpma_peer *peer, size_t length, int usage, struct pinned *pinned)
{
	void *bytes =
		mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (bytes == MAP_FAILED)
		return fail_memory();
	/* On older kernels, copy-on-write after a fork would leave the NIC the child's pages. */
	madvise(bytes, length, MADV_DONTFORK);

	const int status = memory_register(peer, bytes, length, usage, &pinned->registration);

	if (status != RPKV_OK) {
		munmap(bytes, length);
		return status;
	}
	pinned->bytes = bytes;
	pinned->length = length;
	return RPKV_OK;
}

void pinned_close(struct pinned *pinned)
{
	if (pinned->bytes == NULL)
		return;
	memory_deregister(&pinned->registration);
	munmap(pinned->bytes, pinned->length);
	*pinned = (struct pinned){0};
}
