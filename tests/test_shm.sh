#!/bin/bash
# The transport suite over shm://.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/support/all.sh"

transport_suite() {
	CMOCKA_MESSAGE_OUTPUT=TAP test_transport "shm://$PWD/socket" | sed '/^ok /d'
}

check transport_suite
