#include "transport/tls_failure.h"

#include "kv/base/error.h"
#include "transport/auth/openssl.h"

static const char *remedy_for_certificate(bool is_server, long verdict)
{
	switch (verdict) {
	case X509_V_ERR_HOSTNAME_MISMATCH:
	case X509_V_ERR_IP_ADDRESS_MISMATCH:
		return "connect by a name that it lists, or add this one to it";
	case X509_V_ERR_CERT_HAS_EXPIRED:
	case X509_V_ERR_CERT_NOT_YET_VALID:
		return "renew it, or check the clocks";
	default:
		return is_server ? "give the client one from the authority in --tls-ca"
		                 : "give --tls-ca the authority that issued it";
	}
}

int tls_explain(bool is_server, long verdict, int reason, const char *words)
{
	const char *peer = is_server ? "client" : "server";

	if (verdict != X509_V_OK)
		return fail(RPKV_DENIED, "the %s's certificate is refused: %s; %s", peer,
		            X509_verify_cert_error_string(verdict),
		            remedy_for_certificate(is_server, verdict));
	switch (reason) {
	case SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE:
	case SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED:
		return fail(RPKV_DENIED, "the server requires a certificate; give the client "
		                         "--tls-cert and --tls-key");
	case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
	case SSL_R_TLSV1_ALERT_DECRYPT_ERROR:
	case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
	case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED:
	case SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN:
	case SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE:
		return fail(
			RPKV_DENIED,
			"the %s refused our certificate (%s); check its names and dates, and the "
			"%s's --tls-ca",
			peer, words, peer);
	case SSL_R_SSLV3_ALERT_BAD_RECORD_MAC:
	case SSL_R_DECRYPTION_FAILED_OR_BAD_RECORD_MAC:
		return fail(RPKV_UNSUPPORTED, "a TLS record was changed on its way; check what "
		                              "lies between the two sides");
	case SSL_R_WRONG_VERSION_NUMBER:
	case SSL_R_PACKET_LENGTH_TOO_LONG:
	case SSL_R_HTTP_REQUEST:
		return fail(RPKV_UNSUPPORTED,
		            "the %s does not speak TLS; use the same scheme and port on both sides",
		            peer);
	default:
		return fail(RPKV_UNSUPPORTED, "TLS failed: %s; check the %s's TLS settings", words,
		            peer);
	}
}
