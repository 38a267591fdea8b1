#!/busybox sh
# shellcheck shell=dash
# The guest's first process: borrows the host's /usr and /etc, read-only, and runs the job.
/busybox mkdir /bin && /busybox --install -s /bin
export PATH=/bin
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
while read -r module; do
	insmod "/modules/$module" 2>/dev/null
done </order

mount -t tmpfs root /new
cd /new || poweroff -f
mkdir -p usr etc job shared proc sys dev tmp run var/tmp
ninep=trans=virtio,version=9p2000.L,msize=512000
for folder in usr etc job; do
	mount -t 9p -o "$ninep,ro,cache=loose" "$folder" "$folder"
done
# Uncached, so that what is written here has reached the host before a power cut.
mount -t 9p -o "$ninep" shared shared
for folder in bin sbin lib lib64; do
	ln -s "usr/$folder" "$folder"
done
for folder in proc sys dev; do
	mount --move "/$folder" "$folder"
done
mkdir dev/shm
mount -t tmpfs shm dev/shm
ln -s /proc/self/fd dev/fd

chroot /new /bin/bash /job/tests/guest/start-job.sh
poweroff -f
