#!/bin/sh
# NVMe over RDMA between two guests: host1 exports a file, and host0 uses it as a disk.
#   rnicsim vm --guests 2 --interface mlx5 -- sh nvme.sh
set -eu
name=nqn.2024-01.org.example:disk
target=/sys/kernel/config/nvmet
subsystem=$target/subsystems/$name
port=$target/ports/1

export_disk() {
    modprobe -a nvmet-rdma loop
    mountpoint -q /sys/kernel/config || mount -t configfs config /sys/kernel/config
    truncate --size 16M /run/disk.img
    mkdir $subsystem $subsystem/namespaces/1 $port
    echo 1 >$subsystem/attr_allow_any_host
    losetup --find --show /run/disk.img >$subsystem/namespaces/1/device_path
    echo 1 >$subsystem/namespaces/1/enable
    echo rdma >$port/addr_trtype
    echo ipv4 >$port/addr_adrfam
    echo "$RNICSIM_ADDR1" >$port/addr_traddr
    echo 4420 >$port/addr_trsvcid
    ln -s $subsystem $port/subsystems
}

withdraw_disk() {
    loop=$(cat $subsystem/namespaces/1/device_path)
    rm $port/subsystems/$name
    rmdir $port $subsystem/namespaces/1 $subsystem
    losetup --detach "$loop"
    rm /run/disk.img
}

# Direct I/O, so that the page cache does not answer.
write_disk() {
    head --bytes 4M /dev/urandom >/run/written
    dd if=/run/written of=/dev/nvme0n1 bs=1M oflag=direct status=none
}
read_back() { dd if=/dev/nvme0n1 bs="$1" count=4M iflag=direct,count_bytes status=none | cmp - /run/written; }

case ${1-} in export_disk | withdraw_disk) "$1"; exit ;; esac

rnicsim-on 1 sh "$0" export_disk
modprobe nvme-rdma
echo "transport=rdma,traddr=$RNICSIM_ADDR1,trsvcid=4420,nqn=$name" >/dev/nvme-fabrics
timeout 60 sh -c 'until [ -b /dev/nvme0n1 ]; do sleep 0.1; done'

write_disk
read_back 64K
echo "4 MiB were written and read back"

echo 1 >/sys/class/nvme/nvme0/reset_controller
read_back 1M
write_disk
read_back 256K
echo "The disk works after a reset of its controller"

echo 1 >/sys/class/nvme/nvme0/delete_controller
rnicsim-on 1 sh "$0" withdraw_disk
