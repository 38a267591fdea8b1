/* kvserver: options, signals and printing around rpkv_server.h. */
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "kv/base/bytes.h"
#include "kv/base/error.h"
#include "rpkv_server.h"
#include "tools/common/options.h"
#include "tools/common/program.h"
#include "tools/kvserver/etcd.h"
#include "tools/kvserver/exporter.h"
#include "tools/kvserver/reloader.h"

struct settings {
	rpkv_server_options server;
	struct text_list listen;
	struct text_list auth_files;
	struct text_list read_auth_files;
	const char *metrics;
	struct etcd_options etcd;
	bool help;
	bool version;
};

#define OWN_MAPPING_FROM_BYTES (128 * 1024)
#define FIELD(name) offsetof(struct settings, name)

static int option_mode(const char *text, void *field)
{
	const size_t digits = strspn(text, "01234567");
	const unsigned long mode = strtoul(text, NULL, 8);

	if (text[digits] != '\0' || mode == 0 || mode > 0777)
		return fail(RPKV_INVALID, "'%s' is not a file mode; give one in octal, such as 660",
		            shown(text));
	*(uint32_t *)field = (uint32_t)mode;
	return RPKV_OK;
}

static const struct option_spec options[] = {
	{"--pool", NULL, "PATH", option_text, FIELD(server.pool), "a pool file or a DAX device"},
	{"--size", NULL, "SIZE", option_size, FIELD(server.create_size),
         "create a missing file pool of this size"},
	{"--listen", NULL, "ADDRESS", option_list, FIELD(listen),
         "may repeat (tcp://127.0.0.1:7204)"},
	{"--direct-write-to-pmem", NULL, NULL, option_flag, FIELD(server.direct_write_to_pmem),
         "the NIC's writes reach the medium; APM needs it"},
	{"--threads", NULL, "N", option_count, FIELD(server.threads), "serving threads (1)"},
	{"--wait", NULL, "WAY", option_wait, FIELD(server.wait),
         "busy, sleep or adaptive (adaptive)"},
	{"--max-connections", NULL, "N", option_count, FIELD(server.max_connections),
         "refuse clients beyond this many (4096)"},
	{"--max-memory", NULL, "SIZE", option_size, FIELD(server.max_memory),
         "for all connections' buffers together (512M)"},
	{"--ordered", NULL, NULL, option_flag, FIELD(server.ordered),
         "sort the keys at the start, not at the first range"},
	{"--socket-mode", NULL, "MODE", option_mode, FIELD(server.socket_mode),
         "of shm:// sockets; who may write one may connect (600)"},
	{"--auth-file", NULL, "FILE", option_list, FIELD(auth_files),
         "admit only clients with its secret; may repeat"},
	{"--read-auth-file", NULL, "FILE", option_list, FIELD(read_auth_files),
         "a secret that may only read; may repeat"},
	{"--tls-cert", NULL, "FILE", option_text, FIELD(server.tls_cert_file),
         "the certificate for tls:// and rediss://"},
	{"--tls-key", NULL, "FILE", option_text, FIELD(server.tls_key_file), "its key"},
	{"--tls-ca", NULL, "FILE", option_text, FIELD(server.tls_ca_file),
         "require clients' certificates, of this authority"},
	{"--no-auth", NULL, NULL, option_flag, FIELD(server.no_auth),
         "admit everyone, even beyond loopback"},
	{"--metrics", NULL, "HOST:PORT", option_text, FIELD(metrics),
         "serve Prometheus metrics there, to anyone"},
	{"--group", NULL, "NAME", option_text, FIELD(server.group), "be a member of this group"},
	{"--member", NULL, "NAME", option_text, FIELD(server.member), "under this name"},
	{"--bootstrap", NULL, NULL, option_flag, FIELD(server.bootstrap),
         "found the group with this pool, unless it exists"},
	{"--advertise", NULL, "ADDRESS", option_text, FIELD(server.advertise),
         "where the others reach it (the first listener)"},
	{"--min-copies", NULL, "N", option_count, FIELD(server.min_copies),
         "refuse writes with fewer members in sync (2)"},
	{"--failover-after", NULL, "TIME", option_timeout, FIELD(server.failover_after_ms),
         "give a member up after this silence (1s)"},
	{"--etcd", NULL, "URL[,URL]", option_text, FIELD(etcd.urls),
         "the group's etcd, such as http://127.0.0.1:2379"},
	{"--etcd-ca", NULL, "FILE", option_text, FIELD(etcd.ca_file),
         "trust this authority for an https:// etcd"},
	{"--etcd-cert", NULL, "FILE", option_text, FIELD(etcd.cert_file),
         "show etcd this certificate"},
	{"--etcd-key", NULL, "FILE", option_text, FIELD(etcd.key_file), "with this key"},
	{"--etcd-user-file", NULL, "FILE", option_text, FIELD(etcd.user_file),
         "holds USER:PASSWORD, for a token from etcd"},
	{"--help", "-h", NULL, option_flag, FIELD(help), "print this help"},
	{"--version", NULL, NULL, option_flag, FIELD(version), "print the version"},
};

static rpkv_server *_Atomic running_server;

static void print_help(void)
{
	puts("Usage: kvserver --pool PATH [--size SIZE] [--listen ADDRESS]... [OPTIONS]\n\n"
	     "Serves a pool at shm://PATH, or at HOST[:PORT] after tcp://, tls://, rdma:// or\n"
	     "ofi://. At redis:// and rediss:// it serves Redis's clients.\n"
	     "Prints 'ready ADDRESS' for each listener. SIGTERM or SIGINT stops it cleanly.\n"
	     "SIGHUP rereads the secrets and certificates.\n"
	     "A listener beyond loopback needs --auth-file or --no-auth, unless it has TLS\n"
	     "and --tls-ca.\n");
	options_print_help(options, COUNT_OF(options));
	puts("\nExit status: 0 stopped cleanly; 2 wrong usage; 3 any other failure.");
}

static void log_line(void *context, const char *line)
{
	(void)context;
	program_say("%s", line);
}

static void stop_server(int signal_number)
{
	(void)signal_number;
	rpkv_server_stop(running_server);
}

static void mask_stop_signals(int how)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	pthread_sigmask(how, &signals, NULL);
}

static int announce(const rpkv_server *server, const struct exporter *exporter)
{
	for (size_t i = 0; rpkv_server_address(server, i) != NULL; i++)
		printf("ready %s\n", rpkv_server_address(server, i));
	if (exporter->daemon != NULL)
		printf("metrics %s\n", exporter->url);
	return program_flush_output();
}

/* Signals are held back while there is no server to stop: during recovery and closing. */
static int serve(const rpkv_server_options *server_options, struct exporter *exporter)
{
	const struct sigaction action = {.sa_handler = stop_server, .sa_flags = SA_RESTART};
	struct reloader reloader = {0};
	rpkv_server *server;

	mask_stop_signals(SIG_BLOCK);

	int status = rpkv_server_open(server_options, &server);

	if (status != RPKV_OK)
		return status;
	running_server = server;
	sigaction(SIGTERM, &action, NULL);
	sigaction(SIGINT, &action, NULL);
	/* Their threads must not take the signals. */
	status = exporter_start(exporter, server);
	if (status == RPKV_OK)
		status = reloader_start(&reloader, server);
	mask_stop_signals(SIG_UNBLOCK);
	if (status == RPKV_OK)
		status = announce(server, exporter);
	if (status == RPKV_OK)
		status = rpkv_server_run(server);
	mask_stop_signals(SIG_BLOCK);
	reloader_stop(&reloader);
	exporter_stop(exporter);
	rpkv_server_close(server);
	return status;
}

static int open_arbiter(const struct etcd_options *given, struct etcd *etcd,
                        struct rpkv_server_options *server)
{
	if (given->urls == NULL)
		return given->ca_file == NULL && given->cert_file == NULL &&
		                       given->key_file == NULL && given->user_file == NULL
		               ? RPKV_OK
		               : fail(RPKV_INVALID,
		                      "some of the options are for etcd; give --etcd URL");
	server->arbiter = etcd_arbitrate;
	server->arbiter_context = etcd;
	return etcd_open(etcd, given, server->group, server->failover_after_ms);
}

static int run(struct settings *settings, const struct command_line *line)
{
	if (settings->help) {
		print_help();
		return RPKV_OK;
	}
	if (settings->version) {
		program_print_version();
		return RPKV_OK;
	}
	if (line->word_count > 0)
		return fail(RPKV_INVALID,
		            "unexpected argument '%s'; name the pool with --pool PATH",
		            shown(line->words[0]));
	if (settings->server.pool == NULL)
		return fail(RPKV_INVALID,
		            "no pool was named; give --pool PATH, and --size SIZE to create it");
	settings->server.listen = settings->listen.items;
	settings->server.listen_count = settings->listen.count;
	if (settings->auth_files.count > 0) {
		settings->server.auth_file = settings->auth_files.items[0];
		settings->server.more_auth_files = settings->auth_files.items + 1;
		settings->server.more_auth_file_count = settings->auth_files.count - 1;
	}
	settings->server.read_auth_files = settings->read_auth_files.items;
	settings->server.read_auth_file_count = settings->read_auth_files.count;
	settings->server.log = log_line;
	program_raise_descriptor_limit();
	/* Left to itself, glibc raises this after a burst, and then keeps large buffers that we
	 * free. */
	mallopt(M_MMAP_THRESHOLD, OWN_MAPPING_FROM_BYTES);

	/* Before the pool, so that a bad address leaves no new one behind. */
	struct exporter exporter = {0};
	struct etcd etcd = {0};
	struct rpkv_server_options server = settings->server;
	int status = open_arbiter(&settings->etcd, &etcd, &server);

	if (status == RPKV_OK && settings->metrics != NULL)
		status = exporter_listen(&exporter, settings->metrics);
	if (status == RPKV_OK)
		status = serve(&server, &exporter);
	exporter_stop(&exporter);
	etcd_close(&etcd);
	return status;
}

int main(int argc, char **argv)
{
	struct settings settings = {.server = RPKV_SERVER_OPTIONS_INIT};
	struct command_line line;

	program_start("kvserver");
	reloader_prepare();

	int status = options_parse(options, COUNT_OF(options), argc, argv, &settings, &line);

	if (status == RPKV_OK)
		status = run(&settings, &line);
	free(settings.listen.items);
	free(settings.auth_files.items);
	free(settings.read_auth_files.items);
	return program_finish(status);
}
