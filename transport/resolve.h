/* From a host's name to its IPv4 and IPv6 addresses. */
#ifndef TRANSPORT_RESOLVE_H
#define TRANSPORT_RESOLVE_H

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "kv/base/parse.h"

struct ip_address {
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	};
	socklen_t length;
	uint32_t choices; /* how many addresses the name has */
};

/* Successive values of `turn` go round the name's addresses. May block on the resolver. */
int resolve_ip(const struct address *address, uint32_t turn, struct ip_address *ip);

uint16_t ip_port(const struct ip_address *ip);
void ip_set_port(struct sockaddr *address, uint16_t port);
bool ip_is_loopback(const struct ip_address *ip);
bool ip_is_wildcard(const struct ip_address *ip);

/* The address in digits, for a library that takes a host as text. */
int ip_spell(const struct ip_address *ip, char host[NI_MAXHOST]);

/* HOST:PORT in digits, with IPv6 in brackets. */
void ip_format(const struct sockaddr *ip, char text[RPKV_MAX_PEER]);

#endif
