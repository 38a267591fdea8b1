#!/bin/bash
# tls:// and rediss://.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/support/certificates.sh
source "$root/tests/support/certificates.sh"
# shellcheck source=tests/support/redis.sh
source "$root/tests/support/redis.sh"

# serve_tls [OPTION]...: sets `address`, `port` for rediss://, and `plain` for tcp://.
serve_tls() {
	need_tmpfs
	start_server --pool "$tmpfs/pool" --size 64M --listen tls://127.0.0.1:0 --listen tcp://127.0.0.1:0 \
		--listen rediss://127.0.0.1:0 "${identity[@]}" "$@"
	eventually grep -q rediss:// server.out
	plain=$(grep -oE 'tcp://.*' server.out)
	port=$(sed -nE 's|.*rediss://[0-9.]+:([0-9]+).*|\1|p' server.out)
}

the_client_suite_passes_over_tls() {
	use_tls
	require_secret
	serve_tls "$@"
	run_client_suite "$address" auto
	stop_server
}

redis_clients_work_over_tls() {
	use_tls
	require_secret
	serve_tls
	REDISCLI_AUTH=$(<secret)
	export REDISCLI_AUTH
	expect_output OK cli --tls --cacert ca.pem set key value
	expect_output value client get key
	run_python over_tls "$port" "$REDISCLI_AUTH"
	! cli get key || fail "a client without TLS was served"
	eventually grep -E 'rediss://.* the client does not speak TLS.*\(from 127.0.0.1:[0-9]+\)' server.err
	stop_server
}

# streams_end_as_they_should VERSION
streams_end_as_they_should() {
	use_tls
	serve_tls
	run_python tls_endings "$port" "$1"
	eventually grep -E 'dropped a client: a TLS record .*between the two sides.*\(from 127' server.err
	stop_server
}

a_held_pool_names_an_address_for_kvcli() {
	use_tls
	start_server --pool pool --size 64M --listen rediss://127.0.0.1:0 --listen tls://127.0.0.1:0 "${identity[@]}"
	expect_failure 3 'use its address, tls://' kvcli --store pool get key
}

nothing_travels_in_clear() {
	use_tls
	require_secret
	serve_tls
	wiretap "${address##*:}" secret >tap.out &
	eventually test -s tap.out
	address=tls://127.0.0.1:$(<tap.out) client put plainly-named plainly-valued
	wait $!
	(($(wc -c <sent) > 300))
	! grep -aiE 'plainly|rpkv' sent received || fail "some of it is in clear"
}

the_server_is_verified() {
	use_tls
	make_authority other
	issue server ca DNS:localhost
	serve_tls
	unset SSL_CERT_FILE
	kvcli --store "tls://localhost:${address##*:}" --tls-ca ca.pem put key value
	expect_failure 3 'IP address mismatch.*a name that it lists' client --tls-ca ca.pem get key
	address=tls://localhost:${address##*:}
	expect_failure 3 'local issuer.*--tls-ca' client --tls-ca other.pem get key
	expect_failure 3 'local issuer.*--tls-ca' client get key
	eventually grep -E 'the client refused our certificate \(.*unknown ca\)' server.err
	stop_server

	issue server ca DNS:elsewhere.test
	serve_tls
	expect_failure 3 'hostname mismatch' kvcli --store "tls://localhost:${address##*:}" --tls-ca ca.pem get key
	stop_server
	issue server ca IP:127.0.0.1 0
	serve_tls
	expect_failure 3 'certificate has expired; renew' client --tls-ca ca.pem get key
	grep 'clients will refuse TLS: .* has expired' server.err
}

the_server_may_require_certificates() {
	use_tls
	make_authority other
	issue good ca
	issue foreign other
	issue old ca IP:127.0.0.1 0
	serve_tls --tls-ca ca.pem
	expect_failure 3 'requires a certificate.*--tls-cert' client put key value
	expect_failure 3 'refused our certificate.*unknown ca' client --tls-cert foreign.pem --tls-key foreign.key get key
	expect_failure 3 'refused our certificate.*expired' client --tls-cert old.pem --tls-key old.key get key
	eventually grep -E "client's certificate is refused: certificate has expired.*\(from 127.0.0.1:" server.err
	cat good.pem good.key >both.pem
	client --tls-cert both.pem put key value
	expect_output value cli --tls --cacert ca.pem --cert good.pem --key good.key get key
	! cli --tls --cacert ca.pem get key || fail "a client without a certificate was served"
}

a_handle_keeps_its_certificate_until_it_has_a_good_one() {
	local id
	use_tls
	issue own ca
	serve_tls --tls-ca ca.pem
	client --tls-cert own.pem --tls-key own.key --writer loader load <(yes '{"key":"k","value":"v"}') &
	for _ in 1 2; do
		eventually eval "kvcli --store $plain clients | grep -E ' [0-9]{3,} +[0-9]+ +[0-9]+  loader$' >row"
		read -r id _ <row
		issue own ca IP:127.0.0.1 0
		kvcli --store "$plain" clients kill "$id"
		eventually eval "! kvcli --store $plain clients | grep -E '^ +$id '"
	done
	! grep expired server.err || fail "it showed the expired one"
}

mistakes_are_named() {
	local server_only=(kvserver --pool pool --size 64M)
	use_tls
	issue other ca
	openssl pkey -in server.key -aes128 -passout pass:phrase -out locked.key
	expect_failure 2 'give --tls-cert' "${server_only[@]}" --listen tls://127.0.0.1:0
	expect_failure 2 'no listener uses' "${server_only[@]}" --listen tcp://127.0.0.1:0 "${identity[@]}"
	server_only+=(--listen tls://127.0.0.1:0)
	expect_failure 2 'absent.pem \(No such file' "${server_only[@]}" --tls-cert absent.pem
	expect_failure 2 'other.key .*mismatch' "${server_only[@]}" --tls-cert server.pem --tls-key other.key
	expect_failure 2 'without a passphrase' "${server_only[@]}" --tls-cert server.pem --tls-key locked.key
	expect_failure 2 'the authority .*server.key' "${server_only[@]}" "${identity[@]}" --tls-ca server.key
	[[ ! -e pool ]] || fail "a pool was made"

	serve_tls
	expect_failure 3 'does not speak TLS' kvcli --store "tls://${plain#*//}" get key
	expect_failure 3 'scheme' kvcli --store "tcp://${address#*//}" --timeout 1s get key
	expect_failure 3 'must begin with tls://' kvcli --store "$plain" --tls-ca ca.pem get key
	expect_failure 3 'must begin with tls://' kvcli --store other --tls-ca ca.pem put key value
	client copy copied
	expect_failure 3 'must begin with tls://' kvcli --store "$address,$plain" get key
}

files_from_windows_work() {
	local file
	use_tls
	for file in server.pem server.key ca.pem; do
		sed -i -e 's/$/\r/' -e '1s/^/\xef\xbb\xbf/' "$file"
	done
	serve_tls
	client --tls-ca ca.pem put key value
}

slow_handshakes_hold_up_nobody() {
	local caller
	use_tls
	serve_tls
	for _ in {1..50}; do
		exec {caller}<>"/dev/tcp/127.0.0.1/${address##*:}"
		printf '\x16\x03\x01\x02\x00\x01' >&"$caller"
	done
	client put key value
	expect_output value cli --tls --cacert ca.pem get key
	expect_output 50 eval 'client clients | grep -c " none "'
	client clients kill 50
	timeout 5 cat <&"$caller"
	exec {caller}<>"/dev/tcp/127.0.0.1/$port"
	timeout 30 cat <&"$caller"
}

check the_client_suite_passes_over_tls
check the_client_suite_passes_over_tls --threads 2 --max-memory 16M
check redis_clients_work_over_tls
check streams_end_as_they_should TLSv1_2
check streams_end_as_they_should TLSv1_3
check a_held_pool_names_an_address_for_kvcli
check nothing_travels_in_clear
check the_server_is_verified
check the_server_may_require_certificates
check a_handle_keeps_its_certificate_until_it_has_a_good_one
check mistakes_are_named
check files_from_windows_work
check slow_handshakes_hold_up_nobody
