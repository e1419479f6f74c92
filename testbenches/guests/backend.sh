#!/bin/sh
# Both hosts have Soft-RoCE, and the simulator runs inside host0.
# shellcheck source=testbenches/guests/checks.sh
. "$(dirname "$0")/checks.sh"

echo_from() {
    address=$1
    shift
    says '^ *3000 +50 +150000' client rnicsim pingpong "$address" -s 3000 -n 50 "$@"
}

through_backend() {
    serve 1 ibv_rc_pingpong -g 1 -s 3000 -n 50 -e && echo_from "$RNICSIM_ADDR1" --backend verbs --ibdev rxe0 --ibport 1 "$@"
}

under_exec() {
    interface=$1
    shift
    rnicsim exec --backend verbs --interface "$interface" --fatal all -- "$@"
}

# exec_verified INTERFACE OPTION...
exec_verified() {
    interface=$1
    shift
    set -- --gid-index 1 --max-size 9000 "$@"
    serve 1 verbs-check --listen 18515 "$@" >/dev/null &&
        client rnicsim exec --backend verbs --interface "$interface" --fatal all -- \
            verbs-check --connect "$RNICSIM_ADDR1" --port 18515 "$@"
}
operations=send,send-immediate,write,write-immediate,read,compare-swap,fetch-add,burst,solicited,multicast,srq-limit
skips_nothing() { says 'passed +ud-srq srq-limit' "$@" && ! grep skipped /run/says.log; }

# It spins on the last byte, and nothing tells the simulator when the real device writes that.
sees_writes() {
    set -- ib_write_lat -F -x 1 -n 20
    serve 1 "$@" && says '^ *2 +20 ' client rnicsim exec --backend verbs --interface mlx5 -- "$@" "$RNICSIM_ADDR1"
}

hosts_meet_by_rdma_cm() {
    # shellcheck disable=SC2016 # the inner shell's
    under_exec pvrdma sh -c 'RNICSIM_HOST=1 rping -s -V -C 3 & sleep 2
        until RNICSIM_HOST=0 rping -c -a $RNICSIM_ADDR1 -V -v -C 3; do sleep 1; done; wait'
}

as_nobody() { (cd / && HOME=/tmp setpriv --reuid 65534 --regid 65534 --clear-groups "$@"); }
with_little_locked_memory() { chmod a+rw /dev/infiniband/uverbs0 && as_nobody prlimit --memlock=65536 "$@"; }

# The program ends by a signal, so it is the simulator that must give its memory back.
unlocks_after_a_kill() {
    # shellcheck disable=SC2016 # the inner shell's
    under_exec pvrdma sh -c 'ibv_rc_pingpong -g 1 & regions() { env -u LD_PRELOAD rdma resource show mr | grep -q mrn; }
        until regions; do sleep 0.1; done; kill -KILL $!; while regions; do sleep 0.1; done; echo unlocked'
}

hears_of_the_port() {
    # shellcheck disable=SC2016 # the inner shell's
    rnicsim exec --backend verbs --ibdev a_dummy -- sh -c 'ibv_asyncwatch >/run/events & heard() { until grep -q "$1" /run/events; do sleep 0.1; done; }
        heard FD; ip link set dummy0 down; heard PORT_ERR; ip link set dummy0 up; heard PORT_ACTIVE; kill $!; cat /run/events'
}
on_a_dummy_port() {
    modprobe dummy numdummies=1 && ip link set dummy0 up && ip address add 192.0.2.1/24 dev dummy0 &&
        rdma link add a_dummy type rxe netdev dummy0 || return
    "$@"
    status=$?
    rdma link delete a_dummy && [ $status = 0 ]
}

bare_vm() { rnicsim vm --accel tcg --backend verbs --kernel /run/rnicsim/job/kernel --no-driver "$@" -- true; }
# A QEMU that refuses its options ends the run before a guest boots.
vm_at_its_start() { exits 1 bare_vm --qemu=-no-such-option; }
with_umad() { modprobe ib_umad && "$@"; }

# The simulated host takes this guest's address, and the TAP device that of its peer.
move_to_tap() {
    rdma link delete rxe0 && ip address flush eth0 && modprobe tun && ip tuntap add tap0 mode tap &&
        ip address add 10.0.0.2/16 dev tap0 && ip link set tap0 up && rdma link add rxe1 type rxe netdev tap0
}
tap_gid_index() { basename "$(grep -ls ffff:0a00:0002 /sys/class/infiniband/rxe1/ports/1/gids/?)"; }

serve_here() {
    timeout 200 "$@" &
    server=$!
    timeout 120 sh -c "until $listening; do sleep 0.1; done"
}

through_tap() {
    move_to_tap && serve_here ibv_rc_pingpong -g "$(tap_gid_index)" -s 3000 -n 50 -e && echo_from 127.0.0.1 --peer tap:tap0
}

exec_through_tap() {
    set -- --transports rc --operations send,write,read --max-size 5000 --events
    serve_here verbs-check --gid-index "$(tap_gid_index)" --listen 18515 "$@" &&
        client rnicsim exec --set fabric.hosts=1 --peer tap:tap0 -- \
            verbs-check --gid-index 1 --connect 127.0.0.1 --port 18515 "$@"
}

with_port_down() { ip link set eth0 down && "$@"; }

check "verbs backend: the reference driver's data comes back from ibv_rc_pingpong" through_backend
check "verbs backend: two hosts WRITE, SEND and READ verified data" says '^read ' rnicsim run --backend verbs
check "verbs backend: likewise on the native interface, loosely timed" \
    says '^read ' rnicsim run --backend verbs --interface native --timing lt
check "verbs backend: verbs-check under exec, with every transport" \
    skips_nothing exec_verified mlx5 --operations $operations
check "verbs backend: likewise on pvrdma, with interrupts" \
    exec_verified pvrdma --events --transports rc,ud-srq --operations send,write,read,fetch-add,solicited
check "verbs backend: likewise on ocrdma" exec_verified ocrdma --transports rc,ud --operations send,write,read,multicast
check "verbs backend: a program that spins on memory sees a peer's WRITE" sees_writes
check "verbs backend: the hosts of exec connect by rdma_cm" says rdma-ping-2 hosts_meet_by_rdma_cm
check "verbs backend: a killed program's memory is unlocked" says unlocked unlocks_after_a_kill
check "verbs backend: too low a ulimit -l is named" says 'ulimit -l allows 64 KiB' \
    exits 1 with_little_locked_memory rnicsim exec --backend verbs -- verbs-check --transports rc
check "verbs backend: a program hears that the port goes down and up" says PORT_ACTIVE on_a_dummy_port hears_of_the_port
check "verbs backend: vm says at its start that ib_cm has the class" \
    says 'modprobe -r rdma_ucm rdma_cm ib_cm' with_umad vm_at_its_start
check "verbs backend: --netdev must be the port's" \
    says 'no GID of port 1 of rxe0 belongs to lo' exits 2 bare_vm --netdev lo
check "verbs backend: fast registration, keys of the driver's choice, and groups" says '0 of 7 cases failed' \
    env RNICSIM_REAL_DEVICE=1 backend_bench --gtest_filter='Keys.AFast*:Keys.APeerCannot*:Keys.AReset*:Netdev.APeer*:*AGroup*'
check "verbs backend: a limit that the device cuts is warned of" \
    says 'adapter.limits.sges is cut from 64 to 32' rnicsim run --backend verbs --set adapter.limits.sges=64
check "verbs backend: a missing device is refused with a list" \
    says 'rxe0 port 1: active' exits 2 rnicsim run --backend verbs --ibdev mlx5_0
check "verbs backend: a port that is down is refused" \
    says 'port 1 of rxe0 is not active' with_port_down exits 2 rnicsim run --backend verbs
check "TAP bridge: the reference driver's data comes back from ibv_rc_pingpong" through_tap
check "TAP bridge: verbs-check under exec, each way" exec_through_tap
