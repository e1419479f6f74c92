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
check "verbs backend: a limit that the device cuts is warned of" \
    says 'adapter.limits.sges is cut from 64 to 32' rnicsim run --backend verbs --set adapter.limits.sges=64
check "verbs backend: a missing device is refused with a list" \
    says 'rxe0 port 1: active' exits 2 rnicsim run --backend verbs --ibdev mlx5_0
check "verbs backend: a port that is down is refused" \
    says 'port 1 of rxe0 is not active' with_port_down exits 2 rnicsim run --backend verbs
check "TAP bridge: the reference driver's data comes back from ibv_rc_pingpong" through_tap
check "TAP bridge: verbs-check under exec, each way" exec_through_tap
