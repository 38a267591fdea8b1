/* From a host's name to its IPv4 and IPv6 addresses. */
#ifndef TRANSPORT_RESOLVE_H
#define TRANSPORT_RESOLVE_H

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "kv/base/parse.h"

struct endpoint {
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	};
	socklen_t length;
	uint32_t choices; /* how many addresses the name has */
};

/* Successive values of `turn` go round the name's addresses. May block on the resolver. */
int resolve_endpoint(const struct address *address, uint32_t turn, struct endpoint *endpoint);

uint16_t endpoint_port(const struct endpoint *endpoint);
void endpoint_set_port(struct sockaddr *address, uint16_t port);
bool endpoint_is_loopback(const struct endpoint *endpoint);
bool endpoint_is_wildcard(const struct endpoint *endpoint);

/* The address in digits, for a library that takes a host as text. */
int endpoint_spell(const struct endpoint *endpoint, char host[NI_MAXHOST]);

#endif
