/* What one side of TLS shows, and whom it trusts. */
#ifndef TRANSPORT_AUTH_CERTIFICATES_H
#define TRANSPORT_AUTH_CERTIFICATES_H

#include <stdbool.h>

/* OpenSSL's SSL_CTX. A connection keeps the one that it began with. */
struct ssl_ctx_st;

/* In PEM. Each may be NULL. */
struct certificate_files {
	const char *authority;
	const char *certificate; /* with its chain behind it */
	const char *key;         /* NULL: it is in the certificate's file */
};

/* From a client's options or a server's, which name them alike. */
#define CERTIFICATE_FILES_OF(options)                                                              \
	((struct certificate_files){(options)->tls_ca_file, (options)->tls_cert_file,              \
	                            (options)->tls_key_file})

enum tls_side {
	TLS_SERVER, /* with an authority, it requires a certificate of each client */
	TLS_CLIENT, /* without one, it trusts the system's */
	TLS_MEMBER, /* a client that then also trusts what is in its own certificate's file */
};

int certificates_load(const struct certificate_files *files, enum tls_side side,
                      struct ssl_ctx_st **context);

/* RPKV_INVALID if its own certificate has expired, or is not valid yet. */
int certificates_check_dates(const struct ssl_ctx_st *context, const char *path);

/* Takes NULL. */
void certificates_free(struct ssl_ctx_st *context);

#endif
