#include "transport/resolve.h"

#include <stdio.h>
#include <string.h>

#include "kv/base/error.h"

int resolve_ip(const struct address *address, uint32_t turn, struct ip_address *ip)
{
	const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
	struct addrinfo *list = NULL;
	char port[sizeof("65535")];

	snprintf(port, sizeof(port), "%u", address->port);

	const int result = getaddrinfo(address->host, port, &hints, &list);

	if (result == EAI_SYSTEM)
		return fail_errno("cannot resolve the host %s", address->host);
	/* A name that is unknown now may appear with its server, so this is worth another try. */
	if (result != 0)
		return fail(RPKV_IO,
		            "cannot resolve the host %s: %s; "
		            "check the name, or give an IP address",
		            address->host, gai_strerror(result));

	const struct addrinfo *chosen = list;

	*ip = (struct ip_address){.choices = 1};
	for (const struct addrinfo *entry = list->ai_next; entry != NULL; entry = entry->ai_next)
		ip->choices++;
	for (uint32_t skip = turn % ip->choices; skip > 0 && chosen->ai_next != NULL; skip--)
		chosen = chosen->ai_next;
	ip->length = chosen->ai_addrlen;
	memcpy(&ip->v6, chosen->ai_addr, chosen->ai_addrlen);
	freeaddrinfo(list);
	return RPKV_OK;
}

uint16_t ip_port(const struct ip_address *ip)
{
	return ntohs(ip->any.sa_family == AF_INET ? ip->v4.sin_port : ip->v6.sin6_port);
}

void ip_set_port(struct sockaddr *address, uint16_t port)
{
	if (address->sa_family == AF_INET)
		((struct sockaddr_in *)address)->sin_port = htons(port);
	else
		((struct sockaddr_in6 *)address)->sin6_port = htons(port);
}

bool ip_is_loopback(const struct ip_address *ip)
{
	const struct in6_addr *v6 = &ip->v6.sin6_addr;

	if (ip->any.sa_family == AF_INET)
		return ntohl(ip->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return IN6_IS_ADDR_LOOPBACK(v6) ||
	       (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
}

bool ip_is_wildcard(const struct ip_address *ip)
{
	if (ip->any.sa_family == AF_INET)
		return ip->v4.sin_addr.s_addr == htonl(INADDR_ANY);
	return IN6_IS_ADDR_UNSPECIFIED(&ip->v6.sin6_addr);
}

int ip_spell(const struct ip_address *ip, char host[NI_MAXHOST])
{
	const int result =
		getnameinfo(&ip->any, ip->length, host, NI_MAXHOST, NULL, 0, NI_NUMERICHOST);

	if (result != 0)
		return fail(RPKV_IO, "cannot spell the host's address: %s; give an IP address",
		            gai_strerror(result));
	return RPKV_OK;
}

void ip_format(const struct sockaddr *ip, char text[RPKV_MAX_PEER])
{
	const bool is_v6 = ip->sa_family == AF_INET6;
	char host[INET6_ADDRSTRLEN];
	char port[8];

	if (getnameinfo(ip, is_v6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in), host,
	                sizeof(host), port, sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV) == 0)
		snprintf(text, RPKV_MAX_PEER, is_v6 ? "[%s]:%s" : "%s:%s", host, port);
}
