#!/bin/bash
# Installs those Debian packages of the named groups that this machine lacks.
#
#   install-packages.sh GROUP...     build, test, sanitizers, rdma, bench or lint
#   install-packages.sh --update     only refreshes the package lists
set -euo pipefail

packages_of() {
	case $1 in
	build) echo gcc libc6-dev binutils librpma-dev libibverbs-dev libpmemobj-dev \
		libpmem-dev libxxhash-dev libsodium-dev libjansson-dev libfabric-dev ;;
	test) echo libcmocka-dev lmdb-utils jq redis-server redis-tools python3-redis nutcracker iproute2 ;;
	sanitizers) echo clang libclang-rt-14-dev llvm-14 ;;
	bench) echo python3 redis-server redis-tools libhiredis-dev liblmdb-dev librocksdb-dev ;;
	lint) echo clang-format clang-tidy shellcheck black flake8 mypy ;;
	rdma)
		echo ibverbs-providers
		if [[ -z ${RPKV_RDMA_HOST:-} && $(uname -m) == x86_64 ]]; then
			echo qemu-system-x86 busybox-static cpio kmod iproute2 ndctl pmdk-tools \
				e2fsprogs xz-utils
		fi
		;;
	*) echo "install-packages: no group is called $1" >&2 && return 2 ;;
	esac
}

apt_get() {
	local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 "$@")
	if ((EUID == 0)); then
		"${command[@]}"
	elif command -v sudo >/dev/null; then
		sudo "${command[@]}"
	else
		echo "There is no sudo here. As root, run: apt-get $*" >&2
		return 1
	fi
}

if [[ ${1:-} == --update ]]; then
	apt_get update
	exit
fi

wanted=$(for group; do packages_of "$group"; done)

if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
	echo "This is not Debian, so nothing is installed. rpkv needs the equivalents of:" >&2
	echo "  ${wanted//$'\n'/ }" >&2
	exit 0
fi

missing=()
for package in $wanted; do
	state=$(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) || true
	[[ " $state" == *" installed "* ]] || missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

echo "Installing ${missing[*]}" >&2
# One broken source fails the update, though the others may hold all that is needed.
apt_get update || true
apt_get install -y --no-install-recommends "${missing[@]}" >/dev/null
