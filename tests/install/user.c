/* A user's program, in what C99 and C++ share. It needs both headers and both initialisers. */
#include <rpkv.h>
#include <rpkv_server.h>
#include <stdio.h>

int main(void)
{
	rpkv_options options = RPKV_OPTIONS_INIT;
	rpkv_server_options server_options = RPKV_SERVER_OPTIONS_INIT;
	const char *address = "tcp://127.0.0.1:0";
	rpkv_server *server;
	rpkv *db;
	const void *value;
	size_t length;

	server_options.pool = "user.pool";
	server_options.create_size = RPKV_MIN_POOL_SIZE;
	server_options.listen = &address;
	server_options.listen_count = 1;
	if (rpkv_server_open(&server_options, &server) != RPKV_OK) {
		fprintf(stderr, "%s\n", rpkv_errmsg());
		return 1;
	}
	rpkv_server_close(server);

	if (rpkv_open("user.pool", &options, &db) != RPKV_OK ||
	    rpkv_put(db, "greeting", 8, "hello", 5) != RPKV_OK ||
	    rpkv_get(db, "greeting", 8, &value, &length) != RPKV_OK) {
		fprintf(stderr, "%s\n", rpkv_errmsg());
		return 1;
	}
	printf("%.*s from %s\n", (int)length, (const char *)value, rpkv_version());
	rpkv_close(db);
	return 0;
}
