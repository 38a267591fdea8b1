#!/bin/bash
# Runs a command in a QEMU guest that has an RDMA device (Soft-RoCE) and device DAX. The guest has
# no network card, so nothing leaves it.
#
#   run-guest.sh COMMAND [ARGUMENT]...
#
# The command starts in a copy of the project's scripts, with the programs of $BUILD in build/.
#   GUEST_DISK      a raw disk image, which appears as /dev/vda
#   GUEST_SHARED    a folder, which appears as /shared and may be written
#   GUEST_DAX_SIZE  the size of the NVDIMM behind /dev/dax0.0; 256M. With 0, the boot is shorter
#   GUEST_SECONDS   the time limit; 600
#
# Exits with the command's status, or 125 if the guest gave none. When the command prints the line
# POWERCUT, QEMU is killed on the spot and the status is 124.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")
build=${BUILD:-$root/build}

if [[ $(uname -m) != x86_64 ]]; then
	echo "The guest needs an x86-64 host. Set RPKV_RDMA_HOST to use a real RDMA device." >&2
	exit 125
fi
image=$("$root/tests/guest/build-image.sh")

qemu=
work=$(mktemp -d)
# shellcheck disable=SC2317 # the trap calls it
clean_up() {
	if [[ -n $qemu ]]; then
		kill -KILL "$qemu" 2>/dev/null || true
		wait "$qemu" 2>/dev/null || true
	fi
	rm -rf "$work"
}
trap clean_up EXIT

mkdir -p "$work"/{job/build,job/tools,shared}
cp -r "$root/tests" "$work/job/"
cp -r "$root"/tools/{scripts,bench} "$work/job/tools/"
for folder in bin tests; do
	[[ ! -d $build/$folder ]] || cp -r "$build/$folder" "$work/job/build/"
done
printf '%q ' "$@" >"$work/job/command"

devices=()
dax_size=${GUEST_DAX_SIZE:-256M}
if [[ $dax_size != 0 ]]; then
	devices+=(-object "memory-backend-ram,id=nv,size=$dax_size" -device "nvdimm,memdev=nv")
	touch "$work/job/has-nvdimm"
fi
share() {
	devices+=(-virtfs "local,path=$1,mount_tag=$2,security_model=none,multidevs=remap,readonly=$3")
}
share /usr usr on
share /etc etc on
share "$work/job" job on
share "${GUEST_SHARED:-$work/shared}" shared off
# The host outlives a power cut, so syncing its disk would add nothing but time.
[[ -z ${GUEST_DISK:-} ]] || devices+=(-drive "file=$GUEST_DISK,if=virtio,format=raw,cache=unsafe")

mkfifo "$work/console"
qemu-system-x86_64 -accel tcg,thread=multi -cpu max -smp 2 \
	-machine pc,nvdimm=on -m 2G,slots=2,maxmem=4G "${devices[@]}" \
	-nic none -display none -monitor none -serial stdio -no-reboot \
	-kernel "$image/vmlinuz" -initrd "$image/initrd" \
	-append "console=ttyS0 quiet loglevel=0 panic=-1 mitigations=off" \
	</dev/null >"$work/console" &
qemu=$!

deadline=$((SECONDS + ${GUEST_SECONDS:-600}))
while ((SECONDS < deadline)) && IFS= read -r -t $((deadline - SECONDS)) line; do
	line=${line%$'\r'}
	case $line in
	*"guest-status "*) exit "${line##* }" ;;
	POWERCUT) exit 124 ;;
	*) printf '%s\n' "$line" ;;
	esac
done <"$work/console"
echo "The guest did not boot, crashed or ran out of time." >&2
exit 125
