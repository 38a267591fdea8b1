#!/bin/bash
# The transport suite over shm://, and its socket as a user meets it.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"

transport_suite() {
	CMOCKA_MESSAGE_OUTPUT=TAP test_transport "shm://$PWD/socket" | sed '/^ok /d'
}

socket_file() {
	expect_failure 2 'octal' kvserver --pool pool --size 64M --listen shm://socket --socket-mode 9
	start_server --pool pool --size 64M --listen shm://socket --socket-mode 660
	expect_output 660 stat -c %a socket
	expect_failure 3 'use shm://socket' kvcli --store socket get a
	stop_server
	[[ ! -e socket ]] || fail "the socket outlived its server"
}

check transport_suite
check socket_file
