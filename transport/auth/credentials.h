/*
 * A caller's secret and certificates, with the files that they came from. It reads those again when
 * they have changed, so a handle that lives long follows a rotation.
 */
#ifndef TRANSPORT_AUTH_CREDENTIALS_H
#define TRANSPORT_AUTH_CREDENTIALS_H

#include "transport/auth/auth.h"

/* A struct certificate_files that is kept for reading again. Zeroed, it can be freed. */
struct certificate_paths {
	char *authority;
	char *certificate;
	char *key;
};

int certificate_paths_keep(const struct certificate_files *files, struct certificate_paths *kept);
int certificate_paths_load(const struct certificate_paths *paths, enum tls_side side,
                           struct ssl_ctx_st **context);
void certificate_paths_free(struct certificate_paths *paths);

/* Zeroed, it can be closed. */
struct credentials {
	struct secret secret;
	char *auth_file; /* or NULL */
	struct certificate_paths tls_files;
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
