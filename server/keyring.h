/* The files of a server's secrets and certificates, from which its gate gets its keys. */
#ifndef SERVER_KEYRING_H
#define SERVER_KEYRING_H

#include "kv/base/wait.h"
#include "server/rpkv_server.h"
#include "transport/auth/credentials.h"

/* Zeroed, it can be closed. */
struct keyring {
	struct lock lock; /* held through a reload */
	size_t count;
	size_t writer_count; /* the secrets that may write come first */
	char *auth_files[MOST_SECRETS];
	struct certificate_paths tls_files;
};

int keyring_open(struct keyring *keyring, const rpkv_server_options *options, struct gate **gate);

/* RPKV_INVALID if the certificate in force has expired, or is not valid yet. */
int keyring_check_dates(const struct keyring *keyring, struct gate *gate);

/* All or nothing. */
int keyring_reload(struct keyring *keyring, struct gate *gate);

void keyring_close(struct keyring *keyring);

#endif
