# shellcheck shell=bash
# Authorities and certificates for a case. Each is NAME.pem, with its key in NAME.key.

new_key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes)

make_authority() {
	openssl req -x509 "${new_key[@]}" -subj "/CN=$1" -addext keyUsage=critical,keyCertSign -days 2 \
		-keyout "$1.key" -out "$1.pem" 2>/dev/null
}

# issue NAME AUTHORITY [NAMES [DAYS]]: by default for 127.0.0.1. With 0 days it has expired.
issue() {
	openssl req -new "${new_key[@]}" -subj "/CN=$1" -addext "subjectAltName=${3:-IP:127.0.0.1}" \
		-keyout "$1.key" 2>/dev/null |
		openssl x509 -req -CA "$2.pem" -CAkey "$2.key" -copy_extensions copy -days "${4:-2}" \
			-out "$1.pem" 2>/dev/null
	# It is good for the second in which it was made.
	((${4:-2} > 0)) || sleep 1
}

# The authority `ca` and the certificate `server`. Clients trust that as if it were the system's.
use_tls() {
	make_authority ca
	issue server ca
	export SSL_CERT_FILE=$PWD/ca.pem
	# shellcheck disable=SC2034 # for the cases
	identity=(--tls-cert "$PWD/server.pem" --tls-key "$PWD/server.key")
}

# reload PROCESS PATTERN: sends SIGHUP, and waits for one more such line in the log.
reload() {
	local before
	before=$(grep -cE "$2" server.err || true)
	kill -HUP "$1"
	eventually prints $((before + 1)) grep -cE "$2" server.err
}
