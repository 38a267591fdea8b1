#include "transport/handshake.h"

#include <stdio.h>

#include "kv/base/error.h"

static int again(const char *text)
{
	error_set_static(text);
	return RPKV_AGAIN;
}

static int receive_more(struct tls *tls, int fd, void *whole, size_t length, size_t *moved)
{
	size_t count = 0;
	const int status =
		wire_receive(tls, fd, (uint8_t *)whole + *moved, length - *moved, &count);

	*moved += count;
	return status;
}

int handshake_as_client(struct handshake *handshake, int fd)
{
	struct verdict *verdict = &handshake->verdict;
	size_t sent = 0;

	/* While the socket connects, sending takes nothing; then it reports how that went. */
	const int sending =
		wire_send(handshake->tls, fd, handshake->greeting + handshake->greeting_moved,
	                  GREETING_BYTES - handshake->greeting_moved, &sent);

	/* A server that has refused our certificate may have left already, and said why. */
	if (sending != RPKV_OK && handshake->tls == NULL)
		return fail(RPKV_IO, "%s; check that a server listens there", rpkv_errmsg());
	handshake->greeting_moved += sent;
	if (sending == RPKV_OK && handshake->greeting_moved < GREETING_BYTES)
		return again("the host has not answered; check the address and any firewall");

	const int status = receive_more(handshake->tls, fd, verdict, sizeof(*verdict),
	                                &handshake->verdict_moved);

	if (status == RPKV_IO || (status == RPKV_OK && sending != RPKV_OK))
		return fail(RPKV_IO,
		            "no answer to the greeting: %s; the server is stopping or "
		            "overloaded, or it is no rpkv server of this scheme",
		            rpkv_errmsg());
	if (status != RPKV_OK)
		return status;
	if (handshake->verdict_moved < sizeof(*verdict) &&
	    verdict_may_begin(verdict, handshake->verdict_moved))
		return again("no answer to the greeting; "
		             "the server is stalled, or it is no rpkv server");
	return verdict_check(verdict);
}

int handshake_as_server(struct handshake *handshake, int fd, struct gate *gate,
                        struct admission *admission)
{
	int status = receive_more(handshake->tls, fd, handshake->greeting, GREETING_BYTES,
	                          &handshake->greeting_moved);

	if (status != RPKV_OK)
		return status;
	if (handshake->greeting_moved < GREETING_BYTES &&
	    greeting_may_begin(handshake->greeting, handshake->greeting_moved))
		return again("the client has not sent its greeting");
	status = gate_admit(gate, handshake->greeting, &handshake->verdict, admission);

	char refusal[ERROR_TEXT_BYTES];
	size_t sent = 0;

	snprintf(refusal, sizeof(refusal), "%s", rpkv_errmsg());
	/* The socket has nothing else to send, so these fit unless the peer has gone. */
	wire_send(handshake->tls, fd, &handshake->verdict, sizeof(handshake->verdict), &sent);
	if (status != RPKV_OK)
		return fail(status, "%s", refusal);
	return sent == sizeof(handshake->verdict)
	               ? RPKV_OK
	               : fail(RPKV_IO, "the client left before it was admitted");
}
