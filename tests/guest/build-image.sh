#!/bin/bash
# Prints the folder of the guest's kernel and initramfs, building them the first time. Debian's
# kernel package is unpacked there, not installed.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
here=$(dirname "$(realpath "$0")")

modules=(virtio_pci 9pnet_virtio 9p virtio_blk crc32c_generic ext4 dummy veth
	crc32_generic rdma_rxe rdma_ucm nfit nd_pmem dax_pmem device_dax)

# The release counts too: the guest runs the host's programs, which expect their own kernel.
recipe=$(cat "$here/build-image.sh" "$here/init.sh" /etc/os-release | sha256sum)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/rpkv
image=$cache/guest-${recipe:0:12}

download_kernel() {
	local package
	package=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ { print $2 }')
	[[ -n $package ]] && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package"
}

build_initramfs() {
	local version module
	# Debian 13 keeps the modules under usr, where modprobe does not look.
	[[ -d kernel/lib ]] || ln -s usr/lib kernel/lib
	version=$(basename kernel/lib/modules/*)
	mkdir -p root/{modules,proc,sys,dev,new}
	cp /bin/busybox root/
	install -m 755 "$here/init.sh" root/init
	depmod -b kernel "$version"
	# Without -C, ndctl's modprobe rule on the host would hide libnvdimm.
	for module in "${modules[@]}"; do
		modprobe -C /dev/null -d kernel -S "$version" --show-depends "$module"
	done | awk '$1 == "insmod" && !seen[$2]++ { print $2 }' >paths
	xargs cp -t root/modules <paths
	# Debian 13 also compresses them, which is slow to undo under emulation.
	find root/modules -name '*.xz' -exec unxz {} +
	sed 's|.*/||; s|\.xz$||' paths >root/order
	(cd root && find . | cpio -o -H newc --quiet)
}

if [[ ! -d $image ]]; then
	echo "Building the guest's image in $image" >&2
	mkdir -p "$cache"
	work=$(mktemp -d "$cache/building.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	cd "$work"
	if ! download_kernel >&2; then
		"$here/../../tools/scripts/install-packages.sh" --update >&2
		download_kernel >&2
	fi
	dpkg-deb -x linux-image-*.deb kernel
	mkdir image
	cp kernel/boot/vmlinuz-* image/vmlinuz
	build_initramfs >image/initrd
	# Another run may have built it meanwhile.
	mv -T image "$image" 2>/dev/null || [[ -d $image ]]
fi
echo "$image"
