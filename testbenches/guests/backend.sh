#!/bin/sh
# Both hosts have Soft-RoCE, and the simulator runs inside host0.
# shellcheck source=testbenches/guests/checks.sh
. "$(dirname "$0")/checks.sh"

echo_from() {
    address=$1
    shift
    says '^ *10000 +50 +500000' client rnicsim pingpong "$address" -s 10000 -n 50 "$@"
}

through_backend() {
    serve 1 ibv_rc_pingpong -g 1 -s 10000 -n 50 && echo_from "$RNICSIM_ADDR1" --backend verbs --ibdev rxe0 --ibport 1 "$@"
}

# The simulated host takes this guest's address, and the TAP device that of its peer.
through_tap() {
    rdma link delete rxe0 && ip address flush eth0 && modprobe tun && ip tuntap add tap0 mode tap &&
        ip address add 10.0.0.2/16 dev tap0 && ip link set tap0 up && rdma link add rxe1 type rxe netdev tap0 || return
    timeout 200 ibv_rc_pingpong -g "$(gid_index_of 0a00:0002)" -s 10000 -n 50 &
    server=$!
    timeout 120 sh -c "until grep -q ':4853 0*:0000 0A' /proc/net/tcp /proc/net/tcp6; do sleep 0.1; done" &&
        echo_from 127.0.0.1 --peer tap:tap0
}
gid_index_of() { basename "$(grep -ls "ffff:$1" /sys/class/infiniband/rxe1/ports/1/gids/?)"; }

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
