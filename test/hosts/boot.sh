# This script is the first process of a host's new namespaces. It builds the
# host's file system and network, and then becomes systemd.
set -eu

# /proc is still the machine's, so this is the ID by which the test knows the host.
read -r pid _ </proc/self/stat
echo "process $pid boots"

ip link set lo up
ip link add eth0 address "$MAC" type veth peer name "$PORT" netns "$LAN"
nsenter --net="$LAN" ip link set "$PORT" master lan up
ip address add "$ADDRESS/24" dev eth0
ip link set eth0 up
ip route add default via "$GATEWAY"

cd "$DISK"
mkdir -p upper work root
mount -t overlay overlay -o "lowerdir=$DEBIAN,upperdir=upper,workdir=work" root
# containerd's overlays cannot be stored on an overlay.
if [ ! -d var ]; then
	cp -a "$DEBIAN/var" var
	echo "$NAME" >root/etc/hostname
	printf '127.0.0.1 localhost\n::1 localhost\n%s %s\n' "$ADDRESS" "$NAME" >root/etc/hosts
	echo "nameserver $GATEWAY" >root/etc/resolv.conf
fi
mount --bind var root/var
cd root
hostname "$NAME"

mount -t tmpfs -o mode=755 tmpfs run
mount -t tmpfs -o mode=755 tmpfs dev
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty dev
mkdir dev/pts
mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts dev/pts
ln -s pts/ptmx dev/ptmx
# The kubelet must be able to open the kernel's log, which belongs to the machine.
ln -s null dev/kmsg

# A host may change its network's settings, and none of the machine's.
mount -t sysfs -o ro sysfs sys
mount -t proc proc proc
mount --bind proc/sys/net proc/sys/net
mount --rbind proc/sys proc/sys
mount -o remount,bind,ro proc/sys
# The kubelet insists on these values, so it is shown them.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	echo "${setting#*=}" >run/setting
	mount --bind run/setting "proc/sys/${setting%=*}"
	rm run/setting
done

# The host gets the machine's cgroup hierarchies. In its namespace, each has the host's own cgroup at the top.
mount -t tmpfs -o mode=755 tmpfs sys/fs/cgroup
findmnt --raw --noheadings --types cgroup,cgroup2 --output TARGET,FSTYPE,FS-OPTIONS | grep ^/sys/fs/cgroup >run/hierarchies
while read -r target type options; do
	mkdir -p ".$target"
	mount -t "$type" -o "$options" "$type" ".$target"
done <run/hierarchies
rm run/hierarchies

mkdir run/machine
pivot_root . run/machine
umount --lazy /run/machine
rmdir /run/machine
# systemd does this itself only outside a container. Pods' volumes need it.
mount --make-rshared /
exec env -i container=master-test /lib/systemd/systemd
