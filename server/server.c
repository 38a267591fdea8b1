/* The public calls: a server's life, and its threads. */
#include "server/server.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kv/base/descriptor.h"
#include "kv/base/options.h"
#include "kv/engine/engine.h"
#include "kv/pool/watch.h"
#include "kv/session/clients.h"
#include "server/redis/redis.h"

#define DEFAULT_ADDRESS "tcp://127.0.0.1:7204"
#define DEFAULT_MAX_CONNECTIONS 4096
#define DEFAULT_MAX_MEMORY (512 * MIB)
#define LEAST_MAX_MEMORY (16 * MIB)
#define LARGEST_MAX_MEMORY (KIB * KIB * GIB)
#define MOST_THREADS 256

static int read_options(const rpkv_server_options *given, rpkv_server_options *options)
{
	static const char *const default_listen[] = {DEFAULT_ADDRESS};
	struct address address;
	static const uint8_t zeros[sizeof(options->reserved_too)];
	int status = options_copy(options, sizeof(*options), given, "RPKV_SERVER_OPTIONS_INIT");

	if (status == RPKV_OK &&
	    (memcmp(options->reserved, zeros, sizeof(options->reserved)) != 0 ||
	     memcmp(options->reserved_too, zeros, sizeof(zeros)) != 0))
		return fail_newer_option();
	if (status == RPKV_OK)
		status = parse_address(options->pool != NULL ? options->pool : "", &address);
	if (status != RPKV_OK)
		return status;
	if (address.scheme != SCHEME_PATH)
		return fail(RPKV_INVALID,
		            "the pool is a path on this machine; give addresses to --listen");
	if (options->auth_file != NULL && options->no_auth)
		return fail(RPKV_INVALID,
		            "--auth-file and --no-auth contradict each other; give one");
	if (options->group == NULL &&
	    (options->member != NULL || options->advertise != NULL || options->arbiter != NULL ||
	     options->min_copies != 0 || options->failover_after_ms != 0 || options->bootstrap))
		return fail(RPKV_INVALID, "some of the options are only for a member of a group; "
		                          "name it with --group");
	if (options->threads > MOST_THREADS || options->wait > RPKV_WAIT_SLEEP)
		return fail(RPKV_INVALID, "choose up to %d threads, and a known way of waiting",
		            MOST_THREADS);
	if (options->max_memory == 0)
		options->max_memory = DEFAULT_MAX_MEMORY;
	if (options->max_memory < LEAST_MAX_MEMORY || options->max_memory > LARGEST_MAX_MEMORY)
		return fail(RPKV_INVALID,
		            "a --max-memory of %" PRIu64
		            " bytes is out of range; give 16M or more, "
		            "such as 512M",
		            options->max_memory);
	if (options->listen_count == 0) {
		options->listen = default_listen;
		options->listen_count = 1;
	}
	if (options->threads == 0)
		options->threads = 1;
	if (options->max_connections == 0)
		options->max_connections = DEFAULT_MAX_CONNECTIONS;
	return RPKV_OK;
}

static int open_endpoint(rpkv_server *server, const char *text)
{
	struct endpoint *endpoint = &server->endpoints[server->endpoint_count];
	const struct transport *transport = NULL;
	struct address address;
	int status = parse_address(text, &address);

	if (status == RPKV_OK && address.scheme == SCHEME_PATH)
		return fail(RPKV_INVALID,
		            "a listener needs an address such as " DEFAULT_ADDRESS ", not a path");
	if (status == RPKV_OK && scheme_has_tls(address.scheme) &&
	    server->options.tls_cert_file == NULL)
		return fail(RPKV_INVALID,
		            "TLS needs the server's certificate; give --tls-cert and --tls-key");
	if (status == RPKV_OK)
		status = transport_find(address.scheme, &transport);
	if (status != RPKV_OK)
		return status;
	standard_descriptors_guard();
	status = transport->listen(&address, server->gate, &endpoint->listener);
	standard_descriptors_unguard();
	if (status != RPKV_OK)
		return status;
	server->endpoint_count++;
	endpoint->watched = WATCHED_ENDPOINT;
	endpoint->protocol = protocol_of(address.scheme);
	endpoint->port = endpoint->listener->address.port;
	format_address(&endpoint->listener->address, endpoint->address);
	if (address.scheme == SCHEME_SHM && server->options.socket_mode != 0 &&
	    chmod(address.host, server->options.socket_mode & ACCESSPERMS) != 0)
		return fail_errno("cannot set the mode of %s", endpoint->address);
	if (!endpoint->listener->loopback && server->options.auth_file == NULL &&
	    !server->options.no_auth &&
	    !(scheme_has_tls(address.scheme) && server->options.tls_ca_file != NULL))
		return fail(RPKV_INVALID,
		            "%s can be reached from other machines; give --auth-file FILE, or "
		            "--no-auth to admit everyone",
		            endpoint->address);
	return RPKV_OK;
}

/* Or traffic would go in clear that the operator takes for encrypted. */
static int check_tls_is_used(const rpkv_server *server)
{
	for (size_t i = 0; i < server->endpoint_count; i++)
		if (scheme_has_tls(server->endpoints[i].listener->address.scheme))
			return RPKV_OK;
	return server->options.tls_cert_file == NULL
	               ? RPKV_OK
	               : fail(RPKV_INVALID,
	                      "no listener uses --tls-cert; listen on tls:// or rediss://");
}

static int open_endpoints(rpkv_server *server)
{
	int status = keyring_open(&server->keyring, &server->options, &server->gate);

	/* It still starts, for its other listeners, and for a renewal by a reload. */
	if (status == RPKV_OK && keyring_check_dates(&server->keyring, server->gate) != RPKV_OK)
		server_log_once(server, "clients will refuse TLS: %s", rpkv_errmsg());
	if (status == RPKV_OK)
		status = redis_service_open(server->gate, server->options.max_connections,
		                            &server->redis);
	if (status != RPKV_OK)
		return status;
	server->endpoints = calloc(server->options.listen_count, sizeof(*server->endpoints));
	if (server->endpoints == NULL)
		return fail_memory();
	for (size_t i = 0; i < server->options.listen_count && status == RPKV_OK; i++)
		status = open_endpoint(server, server->options.listen[i]);
	return status == RPKV_OK ? check_tls_is_used(server) : status;
}

static void log_for_member(void *server, const char *line)
{
	server_log(server, "%s", line);
}

static int open_member(rpkv_server *server)
{
	const struct member_host host = {server, log_for_member, server_wake_loops, server_halt,
	                                 &server->halting};

	server->member = malloc(sizeof(*server->member));
	if (server->member == NULL)
		return fail_memory();
	return member_open(server->member, &server->options, server->endpoints[0].address, &host);
}

static int open_loops(rpkv_server *server)
{
	int status = RPKV_OK;

	server->loops = calloc(server->options.threads, sizeof(*server->loops));
	if (server->loops == NULL)
		return fail_memory();
	while (server->loop_count < server->options.threads && status == RPKV_OK)
		status = loop_open(&server->loops[server->loop_count++], server);
	return status;
}

int rpkv_server_open(const rpkv_server_options *options, rpkv_server **server)
{
	if (options == NULL || server == NULL)
		return fail(RPKV_INVALID,
		            "rpkv_server_open needs options, and a place for the server");
	*server = NULL;

	rpkv_server *opened = calloc(1, sizeof(*opened));

	if (opened == NULL)
		return fail_memory();
	opened->generation = fork_generation;
	opened->pool.medium.fd = -1;
	registrar_open(&opened->registrar, &opened->pool.layout.platform, server_wake_loops,
	               opened);

	/* Listening comes first, so that a bad address leaves no new pool behind. */
	int status = read_options(options, &opened->options);

	if (status == RPKV_OK)
		status = open_endpoints(opened);
	if (status == RPKV_OK && opened->options.group != NULL)
		status = open_member(opened);
	if (status == RPKV_OK)
		status = server_open_store(opened);
	if (status == RPKV_OK)
		status = open_loops(opened);
	if (status != RPKV_OK) {
		/* Closing may set errors of its own. */
		char cause[ERROR_TEXT_BYTES];

		snprintf(cause, sizeof(cause), "%s", rpkv_errmsg());
		rpkv_server_close(opened);
		return fail(status, "%s", cause);
	}
	*server = opened;
	return RPKV_OK;
}

const char *rpkv_server_address(const rpkv_server *server, size_t index)
{
	return index < server->endpoint_count ? server->endpoints[index].address : NULL;
}

static void *run_thread(void *loop)
{
	loop_run(loop);
	return NULL;
}

static bool has_one_sided_listener(const rpkv_server *server)
{
	for (size_t i = 0; i < server->endpoint_count; i++)
		if (server->endpoints[i].listener->transport->one_sided != NULL)
			return true;
	return false;
}

static int run_until_halted(rpkv_server *server)
{
	size_t started = 1;
	int error = server->member != NULL ? member_start(server->member) : 0;

	if (error == 0 && !server->registrar.worker.started && has_one_sided_listener(server))
		error = worker_start(&server->registrar.worker);
	for (size_t i = 0; i < server->loop_count && error == 0; i++)
		if (server->loops[i].queue.defers)
			error = worker_start(&server->loops[i].pending.second_thread);
	while (error == 0 && started < server->loop_count &&
	       (error = thread_start(&server->loops[started].thread, run_thread,
	                             &server->loops[started])) == 0)
		started++;

	if (error == 0)
		loop_run(&server->loops[0]);
	server_halt(server);
	if (server->member != NULL)
		member_stop(server->member);
	for (size_t i = 1; i < started; i++)
		pthread_join(server->loops[i].thread, NULL);
	for (size_t i = 0; i < server->loop_count; i++) {
		if (!server->loops[i].queue.defers)
			continue;
		standby_dismiss(&server->loops[i].pending.standby);
		worker_stop(&server->loops[i].pending.second_thread);
	}
	errno = error;
	return error == 0
	               ? RPKV_OK
	               : fail_errno("cannot start %zu threads; ask for fewer", server->loop_count);
}

/* Whether the loops are to run again. */
static bool resume(rpkv_server *server, int *status)
{
	struct member *member = server->member;

	if (*status != RPKV_OK || member == NULL || atomic_load(&server->stopping))
		return false;
	if (atomic_load(&member->failure) != RPKV_OK) {
		*status = fail(atomic_load(&member->failure), "%s", member->failure_text);
		return false;
	}
	for (size_t i = 0; i < server->loop_count; i++)
		loop_clear(&server->loops[i]);
	*status = server_empty_store(server);
	for (size_t i = 0; i < server->loop_count; i++)
		loop_resume(&server->loops[i]);
	/* In this order, so that a stop that comes in between is not lost. */
	atomic_store(&server->halting, false);
	return *status == RPKV_OK && !atomic_load(&server->stopping);
}

int rpkv_server_run(rpkv_server *server)
{
	int status;

	if (is_inherited(server->generation))
		return fail_inherited_server();
	do
		status = run_until_halted(server);
	while (resume(server, &status));
	worker_stop(&server->registrar.worker);
	return status;
}

static bool has_lost_its_secret(void *gate, const struct session *session)
{
	const struct client_card *card = &session->card;

	return card->secret_id != 0 &&
	       !gate_still_admits(gate, (struct admission){card->secret_id, card->reads_only});
}

int rpkv_server_reload(rpkv_server *server)
{
	if (is_inherited(server->generation))
		return fail_inherited_server();

	const int status = keyring_reload(&server->keyring, server->gate);

	lock_acquire(&server->store_lock);
	if (status == RPKV_OK && server->store != NULL)
		clients_dismiss(server->store, has_lost_its_secret, server->gate,
		                SECRET_IS_WITHDRAWN);
	lock_release(&server->store_lock);
	return status;
}

void rpkv_server_stop(rpkv_server *server)
{
	const int saved = errno;

	if (is_inherited(server->generation))
		return;
	atomic_store(&server->stopping, true);
	server_halt(server);
	errno = saved;
}

static void stop_serving(rpkv_server *server)
{
	/*
	 * Closing writes, which must neither fault nor land in what has been put in the pool's
	 * place.
	 */
	if (server->store != NULL) {
		const int cause = pool_check_file(&server->pool, server->store->epoch);

		if (cause != 0)
			store_note_result(server->store, cause);
	}
	for (size_t i = 0; i < server->loop_count; i++)
		loop_close(&server->loops[i]);
	for (size_t i = 0; i < server->endpoint_count; i++)
		view_withdraw(&server->endpoints[i]);
	registrar_close(&server->registrar);
}

void rpkv_server_close(rpkv_server *server)
{
	if (server == NULL)
		return;

	/*
	 * A child leaves the connections alone, which the parent's threads may have been changing.
	 */
	const bool inherited = is_inherited(server->generation);

	if (!inherited)
		stop_serving(server);
	if (!inherited && server->member != NULL)
		member_close(server->member);
	if (server->store != NULL)
		engine_close(server->store);
	for (size_t i = 0; i < server->endpoint_count; i++) {
		struct listener *listener = server->endpoints[i].listener;

		if (inherited)
			free(listener);
		else
			listener->transport->stop(listener);
		free(server->endpoints[i].kept_segments);
	}
	pool_close(&server->pool);
	redis_service_close(server->redis);
	keyring_close(&server->keyring);
	if (server->gate != NULL)
		gate_close(server->gate);
	free(server->member);
	free(server->loops);
	free(server->endpoints);
	free(server);
}
