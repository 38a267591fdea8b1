/* A server's answer to a greeting. It lets a refused client name the cause and the remedy. */
#ifndef TRANSPORT_AUTH_VERDICT_H
#define TRANSPORT_AUTH_VERDICT_H

#include "transport/auth/auth.h"

enum verdict_reason {
	VERDICT_ADMITTED = 0,
	VERDICT_NOT_RPKV = 1,
	VERDICT_OTHER_VERSION = 2,
	VERDICT_NO_SECRET = 3,
	VERDICT_WRONG_SECRET = 4,
	VERDICT_SKEW = 5,
	VERDICT_REPLAY = 6,
};

/* As sent. Every version keeps this layout, so that any two can tell that they differ. */
struct verdict {
	uint8_t magic[4];
	uint16_t version; /* the server's */
	uint16_t reason;
	int64_t skew_ms; /* how far the client's clock is ahead; only for VERDICT_SKEW */
};

/*
 * RPKV_DENIED for a wrong secret, a replay or a stale time; RPKV_UNSUPPORTED for another version.
 */
int gate_admit(struct gate *gate, const uint8_t greeting[GREETING_BYTES], struct verdict *verdict,
               struct admission *admission);

static inline int gate_judge(struct gate *gate, const uint8_t greeting[GREETING_BYTES],
                             struct verdict *verdict)
{
	return gate_admit(gate, greeting, verdict, &(struct admission){0});
}

/* The client's side: RPKV_OK if it was admitted. */
int verdict_check(const struct verdict *verdict);

/* Whether a peer's first bytes, however few, fit. Another protocol may never send enough. */
bool greeting_may_begin(const void *bytes, size_t length);
bool verdict_may_begin(const void *bytes, size_t length);

#endif
