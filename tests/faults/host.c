#include "tests/faults/host.h"

#include <stdlib.h>
#include <string.h>

static void read_log(void *context, const char *line)
{
	struct host *host = context;

	if (host->awaited != NULL && strstr(line, host->awaited) != NULL)
		host->sightings++;
}

static void *serve(void *server)
{
	if (rpkv_server_run(server) != RPKV_OK)
		abort();
	return NULL;
}

int host_start(struct host *host, const char *pool, const char *listen)
{
	rpkv_server_options options = RPKV_SERVER_OPTIONS_INIT;

	options.pool = pool;
	options.listen = &listen;
	options.listen_count = 1;
	options.log = read_log;
	options.log_context = host;

	const int status = rpkv_server_open(&options, &host->server);

	if (status == RPKV_OK && pthread_create(&host->thread, NULL, serve, host->server) != 0)
		abort();
	return status;
}

void host_stop(struct host *host)
{
	if (host->server == NULL)
		return;
	rpkv_server_stop(host->server);
	pthread_join(host->thread, NULL);
	rpkv_server_close(host->server);
	host->server = NULL;
}
