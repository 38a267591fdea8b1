#include "tests/outage/stage.h"

struct child_server server;
struct child_clients clients;

void set_stage(const char *listen, const char *pool, const char *auth_file)
{
	store_address = listen;
	server = (struct child_server){.pool = pool,
	                               .listen = listen,
	                               .auth_file = auth_file,
	                               .direct_write_to_pmem =
	                                       is_one_sided() && !has_scheme("shm://")};
	store_options.reads = is_one_sided() ? RPKV_READS_ONE_SIDED : RPKV_READS_AUTO;
	store_options.auth_file = auth_file;
	store_options.timeout_ms = PATIENT_MS;
	store_address = server.address;
}

bool is_one_sided(void)
{
	return !has_scheme("tcp://");
}

int start_server(void **state)
{
	(void)state;
	return child_server_restart(&server) ? 0 : -1;
}

int clear_stage(void **state)
{
	(void)state;
	child_clients_kill(&clients);
	return child_server_stop(&server) ? 0 : -1;
}
