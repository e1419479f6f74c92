"""The traffic of netdev.sh that no stock program makes. The first argument names a function."""
import os
import select
import socket
import sys
import time

PORT = 18515
UDP_SEGMENT = 103


def echo() -> None:
    """Returns datagrams, until a TCP connection says that the client is done."""
    udp = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
    udp.bind(("::", PORT))
    done = socket.create_server(("::", PORT), family=socket.AF_INET6, dualstack_ipv6=True)
    while udp in select.select([udp, done], [], [])[0]:
        udp.sendto(*udp.recvfrom(65536))


def datagrams(*addresses: str) -> None:
    """With 32 flows to each of two addresses, all take the same of two queues once in 2 ** 63 runs."""
    for address in addresses * 32:
        family, kind, _, _, peer = socket.getaddrinfo(address.encode(), PORT, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as udp:
            udp.settimeout(60)
            udp.setsockopt(socket.SOL_UDP, UDP_SEGMENT, 1001)
            data = os.urandom(3500)
            udp.sendto(data, peer)
            assert [udp.recv(65536) for _ in range(4)] == [data[at:at + 1001] for at in range(0, 3500, 1001)]
    socket.create_connection((addresses[0].encode(), PORT)).close()  # type: ignore[arg-type]


def raw() -> None:
    """Asks host1 for its address from a MAC address that only the QP has."""
    from pyverbs import cq, device, enums, flow, mr, pd, qp, spec, wr
    context = device.Context(name="mlx5_0")
    domain = pd.PD(context)
    queue = cq.CQ(context, 16)
    pair = qp.QP(domain, qp.QPInitAttr(enums.IBV_QPT_RAW_PACKET, scq=queue, rcq=queue, cap=qp.QPCap()), qp.QPAttr())
    rule = flow.FlowAttr(num_of_specs=1)
    rule.specs.append(spec.EthSpec(dst_mac="02:00:00:00:00:77", dst_mac_mask="ff:ff:ff:ff:ff:ff"))
    steered = flow.Flow(pair, rule)

    own = "020000000077"
    request = bytes.fromhex(f"ffffffffffff {own} 0806 0001080006040001 {own} 0a000077 000000000000 0a000002")
    memory = mr.MR(domain, 4096, enums.IBV_ACCESS_LOCAL_WRITE)
    memory.write(request, len(request))
    pair.post_recv(wr.RecvWR(num_sge=1, sg=[wr.SGE(memory.buf + 2048, 2048, memory.lkey)]))
    pair.post_send(wr.SendWR(num_sge=1, sg=[wr.SGE(memory.buf, len(request), memory.lkey)]))
    completions: list = []
    deadline = time.monotonic() + 60
    while len(completions) < 2 and time.monotonic() < deadline:
        completions += queue.poll(2)[1]
    assert [one.status for one in completions] == [0, 0]
    answer = memory.read(32, 2048)
    assert answer == bytes.fromhex(f"{own} 02000a000002 0806 0001080006040002 02000a000002 0a000002"), answer.hex()
    steered.close()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
