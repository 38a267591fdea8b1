# shellcheck shell=bash
# In the guest: an address that never answers, and what the kernel's RDMA device really flushes.

# The interface drops all that it sends, so once it asks for its neighbours none of them answers.
if [[ -n ${RPKV_GUEST_DAX:-} ]]; then
	ip link set d0 arp on
	export RPKV_SILENT_HOST=192.0.2.2
fi

# The kernel writes cache lines back for a native flush, and a probe sums the bytes of its calls.
native_flush_writes_back_a_whole_put() {
	local tracing=/sys/kernel/tracing written_back
	need_guest
	has_native_flush || skip "librpma has a native flush only from 1.3 on"
	start_rdma_server --direct-write-to-pmem
	mountpoint -q "$tracing" || mount -t tracefs tracing "$tracing"
	# shellcheck disable=SC2016 # the kernel expands it
	echo 'p:written_back arch_wb_cache_pmem bytes=$arg2:u64' >"$tracing/kprobe_events"
	echo 1 >"$tracing/events/kprobes/written_back/enable"
	kvcli --store "${address:?}" "${auth[@]:?}" --method apm put large "$(printf '%060000d' 0)"
	echo 0 >"$tracing/events/kprobes/written_back/enable"
	written_back=$(awk -F 'bytes=' '{ sum += $2 } END { print sum + 0 }' "$tracing/trace")
	: >"$tracing/kprobe_events"
	((written_back >= 60000)) || fail "the kernel wrote back $written_back bytes of 60000"
	stop_server
}

# With a native flush, the kernel takes only the visibility type there.
tmpfs_pool_takes_apm() {
	need_tmpfs
	require_secret
	start_server --pool "${tmpfs:?}/pool" --size 64M --listen "${listener:?}" --direct-write-to-pmem
	kvcli --store "$address" "${auth[@]}" --method apm put greeting hello
	expect_output hello kvcli --store "$address" "${auth[@]}" get greeting
	stop_server
}
