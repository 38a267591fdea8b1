/*
 * Exposing memory to clients, rarely and away from the serving loops.
 *
 * Registering with a NIC pins every page, and so does prefaulting; a worker thread does both. A
 * whole segment stays registered after its lease, for the next one, until its last holder leaves or
 * the locked memory is needed.
 */
#ifndef SERVER_REGISTRAR_H
#define SERVER_REGISTRAR_H

#include <sys/queue.h>

#include "kv/base/buffer.h"
#include "kv/base/wait.h"
#include "kv/base/worker.h"
#include "kv/format/platform.h"
#include "server/threads/shared_link.h"
#include "transport/transport.h"

struct registrar;

/* What is to be exposed, and for whom. */
struct registration_order {
	struct listener *listener;
	struct region region;
	struct span prefault; /* of no length if the pages are mapped already */
	bool optional;        /* nobody waits for it, so it is the first to go without */
	/* Where it may be kept once released, or NULL. Only the registrar touches that place. */
	struct registration **shelf;
	const void *holder;
};

struct registration {
	struct registrar *registrar;
	struct registration_order order;
	_Atomic int status; /* RPKV_AGAIN until the worker has been at it */
	struct exposure *exposure;
	struct buffer failure; /* the error's text, if there was memory for it */
	bool released;
	TAILQ_ENTRY(registration) entry;
};

TAILQ_HEAD(registrations, registration);

struct registrar {
	const struct platform *platform;
	void (*tell)(void *context); /* from the worker: some registration has its outcome */
	void *context;
	struct worker worker;
	struct lock lock;
	struct registrations jobs;
	struct registrations kept;
	_Atomic uint64_t hopeless_bytes; /* a view this long did not fit even with nothing kept */
	_Atomic uint64_t short_until_ns; /* locked memory ran out for a client that waited */
	_Atomic uint64_t registered;     /* regions, with a NIC, so far */
};

void registrar_open(struct registrar *registrar, const struct platform *platform,
                    void (*tell)(void *context), void *context);

/* Once every registration is released, and every holder forgotten. */
void registrar_close(struct registrar *registrar);

/* Any thread, like the rest. It does not wait for the worker. */
int registrar_order(struct registrar *registrar, const struct registration_order *order,
                    struct registration **registration);

/* RPKV_OK once its exposure can be granted, RPKV_AGAIN before, or why it never will be. */
int registration_status(const struct registration *registration);

/* No client may write through it any more. Takes NULL. */
void registration_release(struct registration *registration);

/* Lets go of what was kept from this holder. */
void registrar_forget(struct registrar *registrar, const void *holder);

/*
 * Gives a link's client the key of a registration. Returns the registration's status if it has
 * none.
 */
int registration_grant(struct shared_link *shared, const struct registration *registration,
                       uint8_t key[sizeof(struct region_key)]);

#endif
