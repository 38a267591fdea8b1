/* Admission: a client's first bytes prove that it knows the server's secret, without sending it. */
#ifndef TRANSPORT_AUTH_AUTH_H
#define TRANSPORT_AUTH_AUTH_H

#include "kv/base/rpkv_base.h"

/* All that RDMA's connect data can carry. */
#define GREETING_BYTES 56

struct secret {
	bool present;
	uint8_t key[32]; /* derived from the file's bytes */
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

/* For a protocol that sends the secret itself. A gate without one takes any. */
bool gate_has_secret(const struct gate *gate);
bool gate_knows_secret(const struct gate *gate, const void *bytes, size_t length);

#endif
