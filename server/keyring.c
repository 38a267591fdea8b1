#include "server/keyring.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "kv/base/bytes.h"
#include "kv/base/error.h"

static int check_options(const rpkv_server_options *options)
{
	const size_t others = options->more_auth_file_count + options->read_auth_file_count;

	if (others > 0 && options->auth_file == NULL)
		return fail(RPKV_INVALID,
		            "without a secret that may write, everyone may; give --auth-file too");
	if (options->more_auth_file_count >= MOST_SECRETS ||
	    options->read_auth_file_count >= MOST_SECRETS || others >= MOST_SECRETS)
		return fail(RPKV_INVALID, "a server takes up to %d secrets; give fewer",
		            MOST_SECRETS);
	if (options->tls_cert_file == NULL &&
	    (options->tls_key_file != NULL || options->tls_ca_file != NULL))
		return fail(RPKV_INVALID, "TLS needs the server's certificate; give --tls-cert");
	return RPKV_OK;
}

static int keep_paths(const char *const *paths, size_t count, char **kept)
{
	int status = RPKV_OK;

	for (size_t i = 0; i < count && status == RPKV_OK; i++)
		status = path_keep(paths[i], &kept[i]);
	return status;
}

static int load_secrets(const struct keyring *keyring, struct gate_keys *keys)
{
	for (size_t i = 0; i < keyring->count; i++) {
		const int status = secret_load(keyring->auth_files[i], &keys->secrets[i]);

		if (status != RPKV_OK)
			return status;
		if (!keys->secrets[i].present)
			return fail(RPKV_INVALID,
			            "a list of auth files holds NULL; leave that out");
		keys->reads_only[i] = i >= keyring->writer_count;
		for (size_t j = 0; keys->reads_only[i] && j < keyring->writer_count; j++)
			if (memcmp(keys->secrets[i].key, keys->secrets[j].key,
			           sizeof(keys->secrets[i].key)) == 0)
				return fail(RPKV_INVALID,
				            "the secret in %s is to read only, but %s lets it "
				            "write; make another",
				            keyring->auth_files[i], keyring->auth_files[j]);
	}
	keys->count = keyring->count;
	return RPKV_OK;
}

static int load(const struct keyring *keyring, struct gate_keys *keys)
{
	const int status = load_secrets(keyring, keys);

	return status == RPKV_OK && keyring->tls_files.certificate != NULL
	               ? certificate_paths_load(&keyring->tls_files, TLS_SERVER,
	                                        &keys->certificates)
	               : status;
}

static int put_in_force(struct gate *gate, struct gate_keys *keys, int status)
{
	if (status == RPKV_OK)
		gate_replace_keys(gate, keys);
	else
		certificates_free(keys->certificates);
	for (size_t i = 0; i < MOST_SECRETS; i++)
		secret_wipe(&keys->secrets[i]);
	return status;
}

int keyring_open(struct keyring *keyring, const rpkv_server_options *options, struct gate **gate)
{
	struct gate_keys keys = {0};
	int status = check_options(options);

	if (status != RPKV_OK)
		return status;
	keyring->writer_count = (options->auth_file != NULL) + options->more_auth_file_count;
	keyring->count = keyring->writer_count + options->read_auth_file_count;
	if (keep_paths(&options->auth_file, 1, keyring->auth_files) != RPKV_OK ||
	    keep_paths(options->more_auth_files, options->more_auth_file_count,
	               keyring->auth_files + 1) != RPKV_OK ||
	    keep_paths(options->read_auth_files, options->read_auth_file_count,
	               keyring->auth_files + keyring->writer_count) != RPKV_OK ||
	    certificate_paths_keep(&CERTIFICATE_FILES_OF(options), &keyring->tls_files) != RPKV_OK)
		return RPKV_IO;
	status = load(keyring, &keys);
	if (status == RPKV_OK)
		status = gate_open(&keys.secrets[0], gate);
	return put_in_force(*gate, &keys, status);
}

int keyring_check_dates(const struct keyring *keyring, struct gate *gate)
{
	const struct ssl_ctx_st *certificates = gate_borrow_certificates(gate);
	const int status =
		certificates != NULL
			? certificates_check_dates(certificates, keyring->tls_files.certificate)
			: RPKV_OK;

	gate_return_certificates(gate);
	return status;
}

/* A pipe would be empty by now, or keep the reload waiting for ever. */
static int check_rereadable(char *const *paths, size_t count)
{
	struct stat file;

	for (size_t i = 0; i < count; i++)
		if (paths[i] != NULL && stat(paths[i], &file) == 0 && !S_ISREG(file.st_mode))
			return fail(RPKV_INVALID, "%s cannot be read again; make it a plain file",
			            paths[i]);
	return RPKV_OK;
}

int keyring_reload(struct keyring *keyring, struct gate *gate)
{
	const struct certificate_paths *files = &keyring->tls_files;
	char *const tls_paths[] = {files->authority, files->certificate, files->key};
	struct gate_keys keys = {0};
	int status = check_rereadable(keyring->auth_files, keyring->count);

	if (status == RPKV_OK)
		status = check_rereadable(tls_paths, COUNT_OF(tls_paths));
	lock_acquire(&keyring->lock);
	if (status == RPKV_OK)
		status = load(keyring, &keys);
	if (status == RPKV_OK && keys.certificates != NULL)
		status =
			certificates_check_dates(keys.certificates, keyring->tls_files.certificate);
	status = put_in_force(gate, &keys, status);
	lock_release(&keyring->lock);
	return status;
}

void keyring_close(struct keyring *keyring)
{
	for (size_t i = 0; i < MOST_SECRETS; i++)
		free(keyring->auth_files[i]);
	certificate_paths_free(&keyring->tls_files);
}
