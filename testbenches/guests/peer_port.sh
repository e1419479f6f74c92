#!/bin/sh
# Runs in a guest of another simulator, and makes its second network card a real peer: Soft-RoCE at 10.0.0.2.
set -eu
card=$(dirname "$(grep -l 52:54:00:12:34:56 /sys/class/net/*/address)")
card=${card##*/}
rdma link delete rxe0
ip -4 address flush scope global
ip address add 10.0.0.2/16 dev "$card"
ip link set "$card" mtu 4200 up
rdma link add rxe1 type rxe netdev "$card"
