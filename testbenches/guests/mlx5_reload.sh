#!/bin/sh
# host0 and host1 have mlx5.
# shellcheck source=testbenches/guests/checks.sh
. "$(dirname "$0")/checks.sh"

unload() { rnicsim-on "$1" rmmod mlx5_ib mlx5_core; }

reload_5_times() {
    for _ in $(seq 5); do
        unload 0 && modprobe mlx5_core prof_sel=0 && modprobe mlx5_ib && port_is_up 0 || return
    done
}

unload_drivers() { unload 0 && unload 1 && rnicsim-on 2 rmmod vmw_pvrdma && log_is_clean 0 1; }

check "mlx5: the modules unload and load five times, and the address returns" reload_5_times
check "mlx5: rping -V after that" rping_to 1
check "mlx5: the modules unload with clean logs" unload_drivers
