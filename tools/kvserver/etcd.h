/* --etcd: a group's arbiter, through etcd's JSON gateway. */
#ifndef TOOLS_KVSERVER_ETCD_H
#define TOOLS_KVSERVER_ETCD_H

#include <curl/curl.h>

#include "rpkv_server.h"

#define MOST_ETCD_URLS 9

/* Any of these may be NULL, but for the URLs. */
struct etcd_options {
	const char *urls; /* with commas between */
	const char *ca_file;
	const char *cert_file;
	const char *key_file;
	const char *user_file; /* holds USER:PASSWORD */
};

/* Zeroed, it is closed. */
struct etcd {
	CURL *curl;
	char *url_text;
	const char *urls[MOST_ETCD_URLS];
	size_t url_count;
	size_t current; /* the one that answered last */
	char key[128];  /* in base64 */
	char *user;
	const char *password; /* in the same memory */
	struct curl_slist *token_header;
	char curl_error[CURL_ERROR_SIZE];
};

int etcd_open(struct etcd *etcd, const struct etcd_options *options, const char *group,
              uint32_t failover_after_ms);

/* Its context is the struct etcd. */
rpkv_arbiter etcd_arbitrate;

void etcd_close(struct etcd *etcd);

#endif
