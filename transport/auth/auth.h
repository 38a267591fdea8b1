/* Admission: a client's first bytes prove that it knows the server's secret, without sending it. */
#ifndef TRANSPORT_AUTH_AUTH_H
#define TRANSPORT_AUTH_AUTH_H

#include "kv/base/rpkv_base.h"
#include "transport/auth/certificates.h"

/* All that RDMA's connect data can carry. */
#define GREETING_BYTES 56

struct secret {
	bool present;
	uint8_t key[32];                 /* derived from the file's bytes */
	struct ssl_ctx_st *certificates; /* for a caller of tls://; see credentials.h */
};

/* Reads an auth file, less a final line end. A NULL path gives an absent secret. */
int secret_load(const char *path, struct secret *secret);
void secret_wipe(struct secret *secret);

/* A version, a time, a nonce and a MAC. */
void greeting_make(const struct secret *secret, uint8_t greeting[GREETING_BYTES]);

/* A server's side of admission. Any thread may use it. */
struct gate;

/* With an absent secret, the gate admits every client that speaks this version. */
int gate_open(const struct secret *secret, struct gate **gate);
void gate_close(struct gate *gate);

#define MOST_SECRETS 16

/* Which secret let a client in. Zeroed, none did. */
struct admission {
	uint64_t secret_id;
	bool reads_only;
};

struct gate_keys {
	size_t count;
	struct secret secrets[MOST_SECRETS];
	bool reads_only[MOST_SECRETS];
	struct ssl_ctx_st *certificates; /* or NULL */
};

/* Takes over the certificates. A gate that was opened with a secret must be given some. */
void gate_replace_keys(struct gate *gate, const struct gate_keys *keys);

bool gate_still_admits(struct gate *gate, struct admission admission);

/* They stay until they are returned, which must be soon. */
struct ssl_ctx_st *gate_borrow_certificates(struct gate *gate);
void gate_return_certificates(struct gate *gate);

bool gate_has_secret(const struct gate *gate);

/* For a protocol that sends the secret itself. A gate without one takes any. */
bool gate_knows_secret(struct gate *gate, const void *bytes, size_t length,
                       struct admission *admission);

#endif
