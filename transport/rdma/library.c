#include "transport/rdma/library.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "kv/base/error.h"
#include "kv/base/fork.h"
#include "transport/allowance.h"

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

void library_begin(void)
{
	pthread_once(&log_captured, capture_log);
	reason.fresh = false;
	reason.cause = 0;
}

void library_lock(void)
{
	library_begin();
	forks_hold();
	pthread_mutex_lock(&mutex);
}

void library_unlock(void)
{
	pthread_mutex_unlock(&mutex);
	forks_resume();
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

bool library_blames(const char *function)
{
	return reason.fresh && strstr(reason.text, function) != NULL;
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
	library_begin();

	const int result = rpma_mr_reg(peer, base, length, usage, registration);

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
	library_begin();
	rpma_mr_dereg(registration);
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
