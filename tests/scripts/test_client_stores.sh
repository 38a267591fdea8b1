#!/bin/bash
# The client suite on every kind of store that needs no RDMA device.
# shellcheck source=tests/support/all.sh
source "$(dirname "$0")/../support/all.sh"

embedded_on_tmpfs() {
	need_tmpfs
	kvcli --store "$tmpfs/pool" create --size 64M
	run_client_suite "$tmpfs/pool" "$1"
}

embedded_with_its_thread() {
	RPKV_BACKGROUND_THREAD=1 embedded_on_tmpfs auto
}

embedded_on_disk() {
	need_disk
	kvcli --store pool create --size 64M
	run_client_suite pool auto
}

tcp_on_tmpfs() {
	need_tmpfs
	start_tcp_server --pool "$tmpfs/pool" --size 64M "$@"
	run_client_suite "$address" auto
	stop_server
}

tcp_on_disk_with_a_secret() {
	need_disk
	require_secret
	start_tcp_server --pool pool --size 64M
	run_client_suite "$address" gpspm
	stop_server
}

# Every large reply then comes in pieces.
tcp_on_disk_with_little_memory() {
	need_disk
	start_tcp_server --pool pool --size 64M --max-memory 16M --threads 2
	run_client_suite "$address" auto
	stop_server
}

# shm_on_tmpfs METHOD READS [SERVER OPTION]...
shm_on_tmpfs() {
	need_tmpfs
	start_server --pool "$tmpfs/pool" --size 64M --listen "shm://$tmpfs/socket" "${@:3}"
	run_client_suite "$address" "$1" "$2"
	stop_server
}

shm_on_disk() {
	need_disk
	start_server --pool pool --size 64M --listen "shm://$PWD/socket"
	run_client_suite "$address" auto
	stop_server
}

check embedded_on_tmpfs auto
check_variant embedded_on_tmpfs apm
check embedded_with_its_thread
check embedded_on_disk
check tcp_on_tmpfs --wait adaptive
check_variant tcp_on_tmpfs --wait busy
check tcp_on_tmpfs --wait sleep
check tcp_on_tmpfs --threads 3
check_variant tcp_on_disk_with_a_secret
check tcp_on_disk_with_little_memory
check shm_on_tmpfs apm one-sided
check shm_on_tmpfs gpspm served
check shm_on_tmpfs auto auto
check_variant shm_on_tmpfs apm auto --threads 3
check shm_on_disk
