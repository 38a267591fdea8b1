/*
 * A caller's secret and certificates, with the files that they came from. It reads those again when
 * they have changed, so a handle that lives long follows a rotation.
 */
#ifndef TRANSPORT_AUTH_CREDENTIALS_H
#define TRANSPORT_AUTH_CREDENTIALS_H

#include "transport/auth/auth.h"

enum credential_file {
	FILE_OF_SECRET,
	FILE_OF_AUTHORITY,
	FILE_OF_CERTIFICATE,
	FILE_OF_KEY,
	CREDENTIAL_FILES,
};

/* Zeroed, it can be closed. */
struct credentials {
	struct secret secret;
	char *paths[CREDENTIAL_FILES]; /* each may be NULL */
	enum tls_side side;
	uint64_t secret_age; /* of their files when they were read */
	uint64_t certificates_age;
};

/* `files` is NULL for a caller that needs no TLS. */
int credentials_open(struct credentials *credentials, const char *auth_file,
                     const struct certificate_files *files, enum tls_side side);

/* Before each new connection. A file that has become bad, or is no plain file, changes nothing. */
const struct secret *credentials_refresh(struct credentials *credentials);

void credentials_close(struct credentials *credentials);

/* A copy of a path that holds wherever the program's folder moves. NULL stays NULL. */
int path_keep(const char *path, char **kept);

#endif
