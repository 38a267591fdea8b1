#!/bin/bash
# Runs a command on this tree in a root of Debian 12 or 13, which debootstrap makes the first time.
#
#   in-debian.sh 12|13 COMMAND [ARGUMENT]...
#
#   DEBIAN_ROOT   where the root is kept; ~/.cache/rpkv/debian12 or debian13
#   BUILD         the command builds in its subfolder of that name; build
#
# The tree appears as /src and that subfolder as /build. The command has mounts and processes of its
# own, which end with it, so several trees can use one root at once.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
script=$(realpath "$0")
tree=$(realpath "${script%/*}/../..")

codenames=([12]=bookworm [13]=trixie)

# Prints the mirror that this machine takes Debian from. Without one, debootstrap has a default.
configured_mirror() {
	# shellcheck disable=SC2016 # apt expands it
	apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' 2>/dev/null |
		sed -n 1p || true
}

# The root gets its name only when it is whole, so an interrupted run starts afresh.
make_root() {
	local root=$1 unfinished=$1.unfinished mirror
	echo "Making a Debian $release root in $root" >&2
	mirror=$(configured_mirror)
	rm -rf --one-file-system "$unfinished"
	if ! isolated debootstrap --variant=minbase --include=make,procps,ca-certificates \
		"${codenames[$release]}" "$unfinished" ${mirror:+"$mirror"} >"$root.log" 2>&1; then
		tail "$root.log" >&2
		echo "debootstrap failed; $root.log has its whole output." >&2
		return 1
	fi
	rm "$root.log"
	apt-config dump Acquire::http::Proxy Acquire::https::Proxy >"$unfinished/etc/apt/apt.conf.d/proxy"
	# A package must not start its daemon in the root.
	printf '#!/bin/sh\nexit 101\n' >"$unfinished/usr/sbin/policy-rc.d"
	chmod +x "$unfinished/usr/sbin/policy-rc.d"
	mkdir "$unfinished"/{src,build}
	touch "$unfinished/etc/rpkv-root"
	mv -T "$unfinished" "$root"
}

# All that the command started ends with it, or with this script if that is killed first.
isolated() {
	setpriv --pdeathsig KILL \
		unshare --mount --propagation private --pid --fork --kill-child --mount-proc "$@"
}

# Runs inside the namespaces, as their first process.
enter() {
	local root=$1 build=$2 name
	shift 2
	mount --bind "$root" "$root"
	cd "$root"
	mount --bind "$tree" src
	mount --bind "$build" build
	mount -t proc proc proc
	mount --rbind /sys sys
	mount --rbind /dev dev
	mount -t tmpfs shm dev/shm
	for name in etc/resolv.conf etc/hosts; do
		[[ ! -f /$name ]] || { touch "$name" && mount --bind -o ro "/$name" "$name"; }
	done
	# Unlike chroot, this lets the tests make namespaces of their own.
	pivot_root . mnt
	hash -r
	umount --lazy /mnt
	cd /src

	# This shell stays as the first process, which must reap orphans and gets no ordinary signals.
	env -i HOME=/root LANG=C.UTF-8 PATH=/usr/local/bin:/usr/bin:/usr/sbin BUILD=/build \
		"${settings[@]}" "$@" || exit
}

# The host's paths and compiler flags mean nothing in the root, so only these settings pass.
passed_on='^(ONLY|CASE|TERM|FLIPS|TEST_JOBS|(TEST|FUZZ|GUEST)_SECONDS|(RPKV|REDIS)_.*|https?_proxy)$'
settings=()
for name in $(compgen -e); do
	[[ ! $name =~ $passed_on ]] || settings+=("$name=${!name}")
done

if [[ ${1:-} == --enter ]]; then
	enter "${@:2}"
	exit
elif (($# < 2)) || [[ $1 != 1[23] ]]; then
	echo "usage: in-debian.sh 12|13 COMMAND [ARGUMENT]..." >&2
	exit 2
fi

release=$1
root=$(realpath -m "${DEBIAN_ROOT:-${XDG_CACHE_HOME:-$HOME/.cache}/rpkv/debian$release}")
build=$(realpath -m "${BUILD:-$tree/build}")
mkdir -p "$build/debian$release" "${root%/*}"

if ((EUID != 0)); then
	if ! command -v sudo >/dev/null; then
		echo "A Debian root needs mounts, and there is no sudo here. Run this as root." >&2
		exit 1
	fi
	exec sudo env "${settings[@]}" DEBIAN_ROOT="$root" BUILD="$build" "$script" "$@"
fi

(
	flock 9
	if [[ ! -e $root ]]; then
		"$tree/tools/scripts/install-packages.sh" debootstrap
		make_root "$root"
	elif [[ ! -e $root/etc/rpkv-root ]]; then
		echo "$root exists, but this script did not make it. Set DEBIAN_ROOT to a new path." >&2
		exit 1
	fi
) 9<"${root%/*}"

# What root builds belongs to whoever owns the build, or `make clean` would fail for them.
trap 'chown -hR --reference="$build" "$build/debian$release"' EXIT
isolated "$script" --enter "$root" "$build/debian$release" "${@:2}"
