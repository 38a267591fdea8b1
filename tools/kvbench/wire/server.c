#include "tools/kvbench/wire/server.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "kv/base/clock.h"
#include "tools/common/program.h"
#include "tools/kvbench/wire/stream.h"

#define MAX_CONNECTIONS 4096
#define PAUSE_AFTER_REFUSAL_NS (10 * NS_PER_MS)

struct session_thread {
	struct wire_server *server;
	struct link *link;
	pthread_t thread;
	atomic_bool ended;
	LIST_ENTRY(session_thread) entry;
};

LIST_HEAD(session_threads, session_thread);

static void *run_session(void *argument)
{
	struct session_thread *session = argument;

	wire_session_run(session->server, session->link);
	atomic_store(&session->ended, true);
	return NULL;
}

/* Joins the threads that have ended, or else all. Returns how many are left. */
static size_t reap(struct session_threads *sessions, bool all)
{
	size_t left = 0;

	for (struct session_thread *session = LIST_FIRST(sessions), *next; session != NULL;
	     session = next) {
		next = LIST_NEXT(session, entry);
		if (all || atomic_load(&session->ended)) {
			pthread_join(session->thread, NULL);
			LIST_REMOVE(session, entry);
			free(session);
		} else {
			left++;
		}
	}
	return left;
}

static int start_session(struct wire_server *server, struct link *link,
                         struct session_threads *sessions)
{
	if (reap(sessions, false) >= MAX_CONNECTIONS)
		return fail(RPKV_BUSY, "%d are connected already", MAX_CONNECTIONS);

	struct session_thread *session = malloc(sizeof(*session));

	if (session == NULL)
		return fail_memory();
	*session = (struct session_thread){.server = server, .link = link};

	const int error = pthread_create(&session->thread, NULL, run_session, session);

	if (error != 0) {
		free(session);
		errno = error;
		return fail_errno("cannot start a thread; check ulimit -u");
	}
	LIST_INSERT_HEAD(sessions, session, entry);
	return RPKV_OK;
}

static void accept_until_signalled(struct wire_server *server, int signal_fd)
{
	struct pollfd watch[] = {{signal_fd, POLLIN, 0}, {server->listener->fd, POLLIN, 0}};
	struct session_threads sessions = LIST_HEAD_INITIALIZER(sessions);

	while (watch[0].revents == 0) {
		struct link *link = NULL;
		int status = server->listener->transport->accept(server->listener, &link);

		if (status == RPKV_OK &&
		    (status = start_session(server, link, &sessions)) != RPKV_OK)
			link_close(link);
		if (status != RPKV_OK && status != RPKV_AGAIN) {
			program_say("refused a client: %s", rpkv_errmsg());
			wait_until(clock_now_ns() + PAUSE_AFTER_REFUSAL_NS);
		}
		wait_for_descriptors(watch, COUNT_OF(watch), status == RPKV_AGAIN ? NEVER : 0);
	}
	atomic_store(&server->stopping, true);
	reap(&sessions, true);
}

static int serve_scratch(struct wire_server *server, int signal_fd)
{
	const struct wire_server_options *options = &server->options;
	char address[ADDRESS_TEXT_BYTES];

	format_address(&server->listener->address, address);
	if (!server->listener->loopback && options->auth_file == NULL && !options->no_auth)
		return fail(RPKV_INVALID,
		            "%s can be reached from other machines; give --auth-file FILE, or "
		            "--no-auth to admit everyone",
		            address);

	int status = wire_scratch_open(&server->scratch, options->scratch, options->scratch_bytes);

	if (status != RPKV_OK)
		return status;
	printf("ready %s\n", address);
	status = program_flush_output();
	if (status == RPKV_OK)
		accept_until_signalled(server, signal_fd);
	wire_scratch_close(&server->scratch);
	return status;
}

static int listen_and_serve(struct wire_server *server, struct gate *gate, int signal_fd)
{
	const struct transport *transport = NULL;
	struct address address;
	int status = wire_find_transport(server->options.address, &address, &transport);

	if (status == RPKV_OK)
		status = transport->listen(&address, gate, &server->listener);
	if (status != RPKV_OK)
		return status;
	status = serve_scratch(server, signal_fd);
	transport->stop(server->listener);
	return status;
}

int wire_serve(const struct wire_server_options *options)
{
	struct wire_server server = {.options = *options};
	struct gate *gate = NULL;
	struct secret secret;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);

	const int signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);

	if (signal_fd < 0)
		return fail_errno("cannot watch for signals; check ulimit -n");

	int status = secret_load(options->auth_file, &secret);

	if (status == RPKV_OK)
		status = gate_open(&secret, &gate);
	secret_wipe(&secret);
	if (status == RPKV_OK) {
		status = listen_and_serve(&server, gate, signal_fd);
		gate_close(gate);
	}
	close(signal_fd);
	return status;
}
