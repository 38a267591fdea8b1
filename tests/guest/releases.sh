#!/bin/bash
# Clients and servers of release 1.0 with this build's, over rdma:// and libfabric's verbs.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"
# shellcheck source=tests/release/mixed.sh
source "$root/tests/release/mixed.sh"

rdma=rdma://${RPKV_RDMA_HOST:?}:7330
ofi=ofi://$RPKV_RDMA_HOST:7331

framing_is_the_pinned_one() {
	[[ $1 != ofi* ]] || need_ofi
	CMOCKA_MESSAGE_OUTPUT=TAP test_framing "$1" | sed '/^ok /d'
}

check framing_is_the_pinned_one "$rdma"
check framing_is_the_pinned_one "$ofi"
check client_works_with_the_other_server 1.0 "$rdma" secret
check client_works_with_the_other_server this "$rdma" open
check_variant client_works_with_the_other_server 1.0 "$ofi" open
check client_works_with_the_other_server this "$ofi" secret
check writer_outlives_upgrade_and_downgrade 1.0 "$rdma" apm
check own_buffers_work_with_a_released_server "$rdma" apm one-sided
check killed_servers_pool_opens_in_1.0 "$rdma" apm
