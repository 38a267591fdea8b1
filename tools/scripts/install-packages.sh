#!/bin/bash
# Installs those Debian packages of the named groups that this machine lacks.
#
#   install-packages.sh GROUP...     build, install, deb, group, test, sanitizers, rdma, bench, lint or
#                                    debootstrap
#   install-packages.sh --update     only refreshes the package lists
#   install-packages.sh --path       prints the folder of the unpacked programs
#
# A package that would enable a daemon is never installed. The one program that is wanted from it is
# unpacked into a folder that the Makefile adds to PATH, so a test runs it by its plain name:
# promtool, redis-server, nutcracker, etcd, haproxy or prometheus-redis-exporter.
set -euo pipefail

unpacked=${XDG_CACHE_HOME:-${HOME:-}/.cache}/rpkv/bin
declare -A program_of_daemon=(
	[prometheus]=usr/bin/promtool
	[redis-server]=usr/bin/redis-server
	[nutcracker]=usr/sbin/nutcracker
	[etcd-server]=usr/bin/etcd
	[haproxy]=usr/sbin/haproxy
	[prometheus-redis-exporter]=usr/bin/prometheus-redis-exporter
)

packages_of() {
	case $1 in
	build) echo gcc libc6-dev binutils librpma-dev librdmacm-dev libibverbs-dev \
		libpmemobj-dev libpmem-dev libxxhash-dev libsodium-dev libjansson-dev libfabric-dev \
		liblua5.1-0-dev libhiredis-dev libssl-dev \
		libmicrohttpd-dev libcurl4-openssl-dev ;;
	install) echo scdoc pkgconf ;;
	group) echo etcd-server jq curl ;;
	deb) echo build-essential debhelper ;;
	test)
		packages_of install
		packages_of deb
		echo libcmocka-dev lmdb-utils jq redis-server redis-tools python3-redis nutcracker \
			iproute2 abigail-tools prometheus xz-utils curl openssl
		packages_of group
		echo haproxy lua-cjson lua-bitop libmd0
		echo python3-django python3-django-redis python3-flask-caching python3-flask-session \
			python3-limits nodejs node-redis ruby-redis php-cli php-redis ccache \
			prometheus-redis-exporter
		echo python3-dev python3-venv git mypy
		# Debian 13's python3-flask-session needs it without saying so, and Debian 12 has none.
		if grep -qs '^13' /etc/debian_version; then echo python3-msgspec; fi
		;;
	# These names carry no version, so they follow the release's own LLVM.
	sanitizers) echo clang libclang-rt-dev llvm ;;
	debootstrap) echo debootstrap debian-archive-keyring ;;
	bench)
		echo etcd-server python3 redis-server redis-tools libhiredis-dev liblmdb-dev librocksdb-dev
		echo python3-dev python3-venv python3-lmdb openssl
		;;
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

is_installed() {
	[[ " $(dpkg-query -W -f '${db:Status-Status} ' "$1" 2>/dev/null)" == *" installed "* ]]
}

is_unpacked() {
	[[ -x $unpacked/${program_of_daemon[$1]##*/} ]]
}

download() {
	local package=$1
	# From Debian 13 on, promtool has a package of its own.
	if [[ $package == prometheus && -n $(apt-cache show promtool 2>/dev/null) ]]; then
		package=promtool
	fi
	apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package"
}

unpack() (
	package=$1 program=${program_of_daemon[$1]}
	echo "Unpacking ${program##*/} into $unpacked" >&2
	mkdir -p "$unpacked"
	work=$(mktemp -d "$unpacked/unpacking.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	cd "$work"
	if ! download "$package"; then
		apt_get update || true
		download "$package"
	fi
	dpkg-deb --fsys-tarfile ./*.deb | tar -x "./$program"
	# redis-server is only a link to a program of redis-tools.
	[[ ! -L $program ]] || ln -sf "/${program%/*}/$(readlink "$program")" "$program"
	# Which libraries it needs differs between Debian's releases.
	if [[ $(ldd "$program" 2>&1) == *'not found'* ]]; then
		mapfile -t libraries < <(dpkg-deb --field ./*.deb Depends | grep -oP '(^|, )\Klib[^ ,]+')
		apt_get install -y --no-install-recommends "${libraries[@]}" >/dev/null
	fi
	mv "$program" "$unpacked/"
)

case ${1:-} in
--update)
	apt_get update
	exit
	;;
--path)
	echo "$unpacked"
	exit
	;;
esac

wanted=$(for group; do packages_of "$group" || exit; done | xargs -n 1 | sort -u)

if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
	echo "This is not Debian, so nothing is installed. rpkv needs the equivalents of:" >&2
	echo "  ${wanted//$'\n'/ }" >&2
	exit 0
fi

missing=() daemons=()
for package in $wanted; do
	if is_installed "$package"; then
		continue
	elif [[ -v program_of_daemon[$package] ]]; then
		daemons+=("$package")
	else
		missing+=("$package")
	fi
done

if ((${#missing[@]} > 0)); then
	echo "Installing ${missing[*]}" >&2
	# One broken source fails the update, though the others may hold all that is needed.
	apt_get update || true
	apt_get install -y --no-install-recommends "${missing[@]}" >/dev/null
fi
for package in "${daemons[@]}"; do
	is_unpacked "$package" || unpack "$package"
done
