/*
 * OpenSSL 3, which is loaded for the first tls:// or rediss://, so that no program links it. With
 * this header, its functions are called by their usual names.
 */
#ifndef TRANSPORT_AUTH_OPENSSL_H
#define TRANSPORT_AUTH_OPENSSL_H

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/kdf.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

/* clang-format off */
#define OPENSSL_FUNCTIONS(each) \
	each(BIO_clear_flags) each(BIO_get_data) each(BIO_meth_new) each(BIO_meth_set_ctrl) \
	each(BIO_meth_set_read) each(BIO_meth_set_write) each(BIO_new) each(BIO_set_data) \
	each(BIO_set_flags) each(BIO_set_init) each(ERR_clear_error) each(ERR_get_error) \
	each(ERR_peek_error) each(ERR_reason_error_string) each(EVP_CIPHER_CTX_free) \
	each(EVP_CIPHER_CTX_get_params) each(EVP_CIPHER_CTX_new) each(EVP_CIPHER_fetch) \
	each(EVP_CIPHER_free) each(EVP_CipherFinal_ex) each(EVP_CipherInit_ex2) \
	each(EVP_CipherUpdate) each(EVP_KDF_CTX_free) each(EVP_KDF_CTX_new) each(EVP_KDF_derive) \
	each(EVP_KDF_fetch) each(EVP_KDF_free) each(SSL_CIPHER_get_protocol_id) \
	each(SSL_CTX_check_private_key) each(SSL_CTX_ctrl) each(SSL_CTX_free) \
	each(SSL_CTX_get0_certificate) each(SSL_CTX_load_verify_file) each(SSL_CTX_new) \
	each(SSL_CTX_set_default_passwd_cb) each(SSL_CTX_set_default_verify_paths) \
	each(SSL_CTX_set_keylog_callback) each(SSL_CTX_set_num_tickets) each(SSL_CTX_set_options) \
	each(SSL_CTX_set_verify) each(SSL_CTX_use_PrivateKey_file) \
	each(SSL_CTX_use_certificate_chain_file) each(SSL_SESSION_get_max_fragment_length) \
	each(SSL_alert_desc_string_long) each(SSL_ctrl) each(SSL_do_handshake) each(SSL_free) \
	each(SSL_get0_param) each(SSL_get_current_cipher) each(SSL_get_error) \
	each(SSL_get_ex_data) each(SSL_get_session) each(SSL_get_verify_result) \
	each(SSL_has_pending) each(SSL_new) each(SSL_read_ex) each(SSL_set1_host) \
	each(SSL_set_accept_state) each(SSL_set_bio) each(SSL_set_connect_state) \
	each(SSL_set_ex_data) each(SSL_shutdown) each(SSL_write_ex) each(TLS_method) \
	each(X509_VERIFY_PARAM_set1_ip_asc) each(X509_cmp_current_time) each(X509_get0_notAfter) \
	each(X509_get0_notBefore) each(X509_verify_cert_error_string)
/* clang-format on */

struct openssl {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name to declare. */
#define DECLARE(name) __typeof__(name) *call_##name;
	OPENSSL_FUNCTIONS(DECLARE)
#undef DECLARE
};

extern struct openssl openssl;

/* Any thread. RPKV_UNSUPPORTED says what to install. */
int openssl_load(void);

/* The first of this thread's errors, in words. */
const char *openssl_reason(void);

#define BIO_clear_flags openssl.call_BIO_clear_flags
#define BIO_get_data openssl.call_BIO_get_data
#define BIO_meth_new openssl.call_BIO_meth_new
#define BIO_meth_set_ctrl openssl.call_BIO_meth_set_ctrl
#define BIO_meth_set_read openssl.call_BIO_meth_set_read
#define BIO_meth_set_write openssl.call_BIO_meth_set_write
#define BIO_new openssl.call_BIO_new
#define BIO_set_data openssl.call_BIO_set_data
#define BIO_set_flags openssl.call_BIO_set_flags
#define BIO_set_init openssl.call_BIO_set_init
#define ERR_clear_error openssl.call_ERR_clear_error
#define ERR_get_error openssl.call_ERR_get_error
#define ERR_peek_error openssl.call_ERR_peek_error
#define ERR_reason_error_string openssl.call_ERR_reason_error_string
#define EVP_CIPHER_CTX_free openssl.call_EVP_CIPHER_CTX_free
#define EVP_CIPHER_CTX_get_params openssl.call_EVP_CIPHER_CTX_get_params
#define EVP_CIPHER_CTX_new openssl.call_EVP_CIPHER_CTX_new
#define EVP_CIPHER_fetch openssl.call_EVP_CIPHER_fetch
#define EVP_CIPHER_free openssl.call_EVP_CIPHER_free
#define EVP_CipherFinal_ex openssl.call_EVP_CipherFinal_ex
#define EVP_CipherInit_ex2 openssl.call_EVP_CipherInit_ex2
#define EVP_CipherUpdate openssl.call_EVP_CipherUpdate
#define EVP_KDF_CTX_free openssl.call_EVP_KDF_CTX_free
#define EVP_KDF_CTX_new openssl.call_EVP_KDF_CTX_new
#define EVP_KDF_derive openssl.call_EVP_KDF_derive
#define EVP_KDF_fetch openssl.call_EVP_KDF_fetch
#define EVP_KDF_free openssl.call_EVP_KDF_free
#define SSL_CIPHER_get_protocol_id openssl.call_SSL_CIPHER_get_protocol_id
#define SSL_CTX_check_private_key openssl.call_SSL_CTX_check_private_key
#define SSL_CTX_ctrl openssl.call_SSL_CTX_ctrl
#define SSL_CTX_free openssl.call_SSL_CTX_free
#define SSL_CTX_get0_certificate openssl.call_SSL_CTX_get0_certificate
#define SSL_CTX_load_verify_file openssl.call_SSL_CTX_load_verify_file
#define SSL_CTX_new openssl.call_SSL_CTX_new
#define SSL_CTX_set_default_passwd_cb openssl.call_SSL_CTX_set_default_passwd_cb
#define SSL_CTX_set_default_verify_paths openssl.call_SSL_CTX_set_default_verify_paths
#define SSL_CTX_set_keylog_callback openssl.call_SSL_CTX_set_keylog_callback
#define SSL_CTX_set_num_tickets openssl.call_SSL_CTX_set_num_tickets
#define SSL_CTX_set_options openssl.call_SSL_CTX_set_options
#define SSL_CTX_set_verify openssl.call_SSL_CTX_set_verify
#define SSL_CTX_use_PrivateKey_file openssl.call_SSL_CTX_use_PrivateKey_file
#define SSL_CTX_use_certificate_chain_file openssl.call_SSL_CTX_use_certificate_chain_file
#define SSL_SESSION_get_max_fragment_length openssl.call_SSL_SESSION_get_max_fragment_length
#define SSL_alert_desc_string_long openssl.call_SSL_alert_desc_string_long
#define SSL_ctrl openssl.call_SSL_ctrl
#define SSL_do_handshake openssl.call_SSL_do_handshake
#define SSL_free openssl.call_SSL_free
#define SSL_get0_param openssl.call_SSL_get0_param
#define SSL_get_current_cipher openssl.call_SSL_get_current_cipher
#define SSL_get_error openssl.call_SSL_get_error
#define SSL_get_ex_data openssl.call_SSL_get_ex_data
#define SSL_get_session openssl.call_SSL_get_session
#define SSL_get_verify_result openssl.call_SSL_get_verify_result
#define SSL_has_pending openssl.call_SSL_has_pending
#define SSL_new openssl.call_SSL_new
#define SSL_read_ex openssl.call_SSL_read_ex
#define SSL_set1_host openssl.call_SSL_set1_host
#define SSL_set_accept_state openssl.call_SSL_set_accept_state
#define SSL_set_bio openssl.call_SSL_set_bio
#define SSL_set_connect_state openssl.call_SSL_set_connect_state
#define SSL_set_ex_data openssl.call_SSL_set_ex_data
#define SSL_shutdown openssl.call_SSL_shutdown
#define SSL_write_ex openssl.call_SSL_write_ex
#define TLS_method openssl.call_TLS_method
#define X509_VERIFY_PARAM_set1_ip_asc openssl.call_X509_VERIFY_PARAM_set1_ip_asc
#define X509_cmp_current_time openssl.call_X509_cmp_current_time
#define X509_get0_notAfter openssl.call_X509_get0_notAfter
#define X509_get0_notBefore openssl.call_X509_get0_notBefore
#define X509_verify_cert_error_string openssl.call_X509_verify_cert_error_string

#endif
