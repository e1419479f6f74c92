#!/bin/sh
# host0 and host1 have mlx5, host2 pvrdma and host3 Soft-RoCE. None has loaded a driver.
# shellcheck source=testbenches/guests/checks.sh
. "$(dirname "$0")/checks.sh"

# load_driver HOST [PARAMETER]
load_driver() {
    rnicsim-on "$1" sh -c "dmesg --clear && modprobe mlx5_core ${2-} && modprobe mlx5_ib" && port_is_up "$1" && log_is_clean "$1"
}

has_address() {
    says "link/ether 02:00:0a:00:00:01 " ip address show eth0 && says "mtu 4200" ip address show eth0 &&
        says "inet $RNICSIM_ADDR0/16" ip address show eth0 && says mlx5_core readlink /sys/class/net/eth0/device/driver
}

check "mlx5: rnicsim-on works without a driver" exits 7 rnicsim-on 1 sh -c "exit 7"
check "mlx5: the modules probe with a clean log" load_driver 0
check "mlx5: likewise without the key cache" load_driver 1 prof_sel=0
check "mlx5: ibv_devinfo shows the port active" says PORT_ACTIVE ibv_devinfo -d mlx5_0
check "mlx5: the netdev has the host's addresses" has_address
check "mlx5: the third guest takes vmw_pvrdma" rnicsim-on 2 modprobe vmw_pvrdma
