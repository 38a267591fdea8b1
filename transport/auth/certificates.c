#include "transport/auth/certificates.h"

#include "kv/base/descriptor.h"
#include "kv/base/error.h"
#include "transport/auth/openssl.h"
#include "transport/auth/traffic_keys.h"

/* OpenSSL would ask at the terminal. */
static int give_no_passphrase(char *text, int capacity, int is_for_writing, void *context)
{
	(void)text, (void)capacity, (void)is_for_writing, (void)context;
	return 0;
}

static int load_identity(SSL_CTX *context, const struct certificate_files *files)
{
	const char *key = files->key != NULL ? files->key : files->certificate;

	if (files->certificate == NULL)
		return files->key == NULL
		               ? RPKV_OK
		               : fail(RPKV_INVALID, "a TLS key needs its certificate; give "
		                                    "--tls-cert too");
	if (SSL_CTX_use_certificate_chain_file(context, files->certificate) != 1)
		return fail(RPKV_INVALID,
		            "cannot use the certificate %s (%s); give --tls-cert a file in PEM",
		            files->certificate, openssl_reason());
	if (SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) != 1 ||
	    SSL_CTX_check_private_key(context) != 1)
		return fail(
			RPKV_INVALID,
			"cannot use the key in %s (%s); give --tls-key the certificate's own, in "
			"PEM and without a passphrase",
			key, openssl_reason());
	return RPKV_OK;
}

static int load_trust(SSL_CTX *context, const struct certificate_files *files, enum tls_side side)
{
	const char *trusted = files->authority == NULL && side == TLS_MEMBER ? files->certificate
	                                                                     : files->authority;

	if (trusted != NULL && SSL_CTX_load_verify_file(context, trusted) != 1)
		return fail(RPKV_INVALID,
		            "cannot use the authority %s (%s); give --tls-ca certificates in PEM",
		            trusted, openssl_reason());
	if (side != TLS_SERVER && files->authority == NULL)
		SSL_CTX_set_default_verify_paths(context);
	if (side != TLS_SERVER || files->authority != NULL)
		SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
		                   NULL);
	return RPKV_OK;
}

static int furnish(SSL_CTX *context, const struct certificate_files *files, enum tls_side side)
{
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	/* Nothing is resumed, so each connection meets the certificates that are in force. */
	SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
	SSL_CTX_set_num_tickets(context, 0);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_keylog_callback(context, traffic_secrets_note);
	SSL_CTX_set_default_passwd_cb(context, give_no_passphrase);

	const int status = load_identity(context, files);

	return status == RPKV_OK ? load_trust(context, files, side) : status;
}

int certificates_load(const struct certificate_files *files, enum tls_side side, SSL_CTX **context)
{
	*context = NULL;
	standard_descriptors_guard();

	int status = openssl_load();

	if (status == RPKV_OK) {
		ERR_clear_error();
		*context = SSL_CTX_new(TLS_method());
		status = *context != NULL ? furnish(*context, files, side) : fail_memory();
		ERR_clear_error();
	}
	standard_descriptors_unguard();
	if (status != RPKV_OK) {
		certificates_free(*context);
		*context = NULL;
	}
	return status;
}

int certificates_check_dates(const SSL_CTX *context, const char *path)
{
	const X509 *own = SSL_CTX_get0_certificate(context);

	if (X509_cmp_current_time(X509_get0_notAfter(own)) < 0)
		return fail(RPKV_INVALID, "the certificate %s has expired; renew it", path);
	if (X509_cmp_current_time(X509_get0_notBefore(own)) > 0)
		return fail(RPKV_INVALID, "the certificate %s is not valid yet; check the clock",
		            path);
	return RPKV_OK;
}

void certificates_free(SSL_CTX *context)
{
	if (context != NULL)
		SSL_CTX_free(context);
}
