/* The two ends of TLS 1.3's records under made-up secrets, of which one may send anything. */
#ifndef TESTS_SUPPORT_TLS_FORGER_H
#define TESTS_SUPPORT_TLS_FORGER_H

#include "transport/tls_records.h"

struct tls_forger {
	struct tls_records writer;
	struct tls_records reader;
	struct buffer wire;
};

/* These abort on failure. */
void tls_forger_open(struct tls_forger *forger, bool reader_is_server);

/* Appends a record with a right tag. `text` is its content, the type and any padding. */
void tls_forger_seal(struct tls_forger *forger, const void *text, size_t length);

void tls_forger_close(struct tls_forger *forger);

#endif
