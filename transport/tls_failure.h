/* Why TLS failed, and what to do about it. */
#ifndef TRANSPORT_TLS_FAILURE_H
#define TRANSPORT_TLS_FAILURE_H

#include <stdbool.h>

/*
 * Sets the message and returns the status. `verdict` is the X509_V_* of the peer's certificate,
 * `reason` is one of OpenSSL's SSL_R_*, and `words` say the same as `reason`.
 */
int tls_explain(bool is_server, long verdict, int reason, const char *words);

#endif
