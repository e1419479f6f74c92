"""The connection manager's datagrams on the wire. Each class is one CTest test."""
import csv
import re
import socket
import struct
import subprocess
import zlib

from harness import free_port, main, needs
from interfaces_test import InterfaceCase

SERVER, CLIENT = "rping -s -V -C 3", "rping -c -V -v -C 3 -a $RNICSIM_ADDR0"
HANDSHAKE = ["REQ", "REP", "RTU", "DREQ", "DREP"]


class ConnectionCase(InterfaceCase):
    interface = "pvrdma"

    def connect(self, *options, server=SERVER, client=CLIENT):
        return self.pair(server, "grep -q 'listens on port' errors", client, "--log", "connection_manager", "--stats",
                         "--pcap", "run.pcap", *options)

    def messages(self):
        """Of the capture, in which `rnicsim check` must find no error."""
        table = self.rnicsim("check", "--format", "csv", "run.pcap").split("\n\n")[-1]
        return [row["message"] for row in csv.DictReader(table.splitlines()) if "message" in row]

    def count(self, output, statistic):
        self.assertIn("connection_manager", output)
        return sum(map(int, re.findall(rf"connection_manager +{statistic} +(\d+)", output)))


@needs("rping", "ucmatose", "udaddy")
class ConnectionWire(ConnectionCase):
    def test_each_interface_carries_the_messages(self):
        for self.interface in ("pvrdma", "ocrdma", "mlx5", "ionic"):
            for timing in ("at", "lt"):
                with self.subTest(interface=self.interface, timing=timing):
                    self.assertIn("rdma-ping-2", self.connect("--timing", timing))
                    self.assertEqual(self.messages(), HANDSHAKE)

    def test_each_interface_passes_the_cases_inside(self):
        for self.interface in ("ocrdma", "mlx5", "ionic"):
            with self.subTest(interface=self.interface):
                self.assertIn("[  PASSED  ]", self.shell("exec_inside --gtest_filter=Connection.*"))

    def test_datagram_services_are_looked_up(self):
        self.assertIn("return status 0", self.connect(server="udaddy", client="udaddy -s $RNICSIM_ADDR0"))
        self.assertEqual(self.messages(), ["SIDR_REQ", "SIDR_REP"])

    @needs("rdma_xserver")
    def test_xrc_qps_connect(self):
        self.interface = "mlx5"
        self.assertIn("end 0", self.connect(server="rdma_xserver -c x", client="rdma_xclient -c x -s $RNICSIM_ADDR0"))

    def test_a_host_without_programs_rejects(self):
        self.shell("! RNICSIM_HOST=1 rping -c -a $RNICSIM_ADDR0", "--pcap", "run.pcap")
        self.assertIn("REJECTED, error 8", self.errors)
        self.assertEqual(self.messages(), ["REQ", "REJ"])

    def test_a_killed_program_disconnects(self):
        script = """
            rping -s & until grep -q 'listens on port' errors; do sleep 0.02; done
            rping -c -a $RNICSIM_ADDR0 & until grep -q 'receives RTU' errors; do sleep 0.02; done
            kill -9 $!; wait"""
        self.shell(script, "--log", "connection_manager", "--pcap", "run.pcap")
        self.assertEqual(self.messages(), HANDSHAKE)

    @needs("tshark")
    def test_tshark_decodes_the_service_and_the_addresses(self):
        self.connect()
        fields = [f"-einfiniband.cm.req.{name}" for name in ("serviceid.dport", "ip_cm.sip4", "ip_cm.dip4")]
        decoded = subprocess.run(["tshark", "-r", self.home / "run.pcap", "-Yinfiniband.mad", "-Tfields", *fields,
                                  "-e_ws.col.Info", "-e_ws.malformed"], capture_output=True, text=True, check=True)
        self.assertEqual(decoded.stdout.replace("CM:", "").split(),
                         [f"{7174:#x}", "10.0.0.2", "10.0.0.1", "ConnectRequest", "ConnectReply", "ReadyToUse",
                          "DisconnectRequest", "DisconnectReply"])

    def test_a_replay_sends_the_same_frames(self):
        self.connect("--record", "run.rec")
        self.rnicsim("run", "--replay", "run.rec", "--pcap", "again.pcap")
        self.assertTrue((self.home / "run.pcap").read_bytes() == (self.home / "again.pcap").read_bytes())

    def test_only_the_hosts_of_a_route_make_qp_1(self):
        output = self.connect("--set", "fabric.hosts=3")
        self.assertEqual(re.findall(r"host(\d).adapter.firmware +commands +(\d+)", output)[2],
                         re.findall(r"host(\d).adapter.firmware +commands +(\d+)",
                                    self.shell("! rping -c -a 10.0.0.99", "--stats", "--set", "fabric.hosts=3"))[2])

    def test_sixteen_hosts_each_make_and_take_15_connections_at_once(self):
        script = """
            for host in $(seq 0 15); do RNICSIM_HOST=$host ucmatose -c 15 -C 1 >/dev/null & all="$all $!"; done
            until [ "$(grep -c 'listens on port' errors)" = 16 ]; do sleep 0.05; done
            for host in $(seq 0 15); do
                RNICSIM_HOST=$host ucmatose -c 15 -C 1 -s 10.0.0.$(((host + 1) % 16 + 1)) >/dev/null & all="$all $!"
            done
            for each in $all; do wait $each || exit; done"""
        output = self.shell(script, "--set", "fabric.hosts=16", "--log", "connection_manager", "--stats")
        self.assertEqual((self.count(output, "connections"), self.count(output, "retries")), (240, 0))


@needs("rping")
class ConnectionFaults(ConnectionCase):
    def test_a_lost_request_is_sent_again(self):
        output = self.connect("--fault", "drop qp=1 from=host1 nth=1")
        times = [float(time) for time in re.findall(r"(\S+) us .* sends REQ", self.errors)]
        self.assertAlmostEqual(times[1] - times[0], 4608e3, delta=1)
        self.assertEqual((self.count(output, "retries"), self.count(output, "connections")), (1, 1))

    def test_a_dead_link_holds_the_request_up(self):
        self.assertIn("rdma-ping-2", self.connect("--fault", "down start=0ms end=3s"))
        self.assertGreater(float(re.findall(r"(\S+) us .* receives REQ", self.errors)[0]), 4608e3)

    def test_duplicates_make_one_connection(self):
        output = self.connect("--fault", "duplicate qp=1")
        self.assertEqual(self.count(output, "messages_received"), 2 * self.count(output, "messages_sent"))
        self.assertEqual(self.count(output, "connections"), 1)
        self.assertIn("sends MRA", self.errors)

    @needs("ibv_rc_pingpong")
    def test_an_adapter_without_room_for_qp_1_fails_the_connect(self):
        self.provoked = {"resource-limit"}
        script = f"""
            stdbuf -oL ibv_rc_pingpong -d rnic0 -g 1 -p {free_port()} >&2 &
            until grep -q QPN errors; do sleep 0.02; done
            ! rdma_client -s $RNICSIM_ADDR0"""
        self.shell(script, "--set", "host0.adapter.limits.qps=2")
        self.assertIn("rdma_connect: Cannot allocate memory", self.errors)

    def test_a_failed_adapter_does_not_keep_the_run_from_ending(self):
        self.provoked = None
        self.shell("timeout 1 rping -c -a $RNICSIM_ADDR0; true", "--fault", "drop qp=1",
                   "--set", "adapter.fault.fatal_error_at=1ms", "--log", "connection_manager")
        self.assertIn("sends REQ", self.errors)


def datagram(mad: bytes) -> bytes:
    """From QP 1 of 10.0.0.2 to that of 10.0.0.1."""
    transport = struct.pack(">BBHIIII", 0x64, 0, 0xffff, 1, 0, 0x80010000, 1) + mad
    udp = struct.pack(">HHHH", 49152, 4791, 8 + len(transport) + 4, 0)
    ip = bytearray(struct.pack(">BBHHHBBH8B", 0x45, 0, 20 + 8 + len(transport) + 4, 0, 0x4000, 64, 17, 0,
                               10, 0, 0, 2, 10, 0, 0, 1))
    total = sum(struct.unpack(">10H", ip))
    ip[10:12] = struct.pack(">H", ~(total + (total >> 16)) & 0xffff)
    invariant = bytearray(b"\xff" * 8 + ip + udp + transport)
    for offset in (9, 16, 18, 19, 34, 35, 40):
        invariant[offset] = 0xff
    ethernet = bytes.fromhex("02000a000001 02000a000002 0800")
    return ethernet + ip + udp + transport + struct.pack("<I", zlib.crc32(invariant))


def request(local_id: int) -> bytes:
    return struct.pack(">4BIQH6xI4xQ", 1, 7, 2, 3, 0, local_id, 0x10, local_id, 0x1061c06).ljust(256, b"\0")


class ConnectionPeer(ConnectionCase):
    def test_a_peer_gets_its_rejection_after_malformed_datagrams(self):
        malformed = [b"", request(1)[:252], b"\2" + request(2)[1:], request(3) + bytes(4), b"\xff" * 256]
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self.home / "socket"))
            (self.home / "socket").chmod(0o777)
            listener.listen()
            listener.settimeout(self.time_limit)
            script = "echo ready; until [ -e answered ]; do sleep 0.05; done"
            with self.start("exec", "--set", "fabric.hosts=1", "--peer", "unix:socket", "--", "sh", "-c", script,
                            stdout=subprocess.PIPE) as run, listener.accept()[0] as peer:
                try:
                    peer.settimeout(20)
                    run.stdout.readline()
                    for mad in (*malformed, request(77)):
                        peer.sendall(struct.pack(">I", len(datagram(mad))) + datagram(mad))
                    answer = self.next_datagram(peer)
                finally:
                    (self.home / "answered").touch()
        self.assertEqual(run.returncode, 0)
        attribute, remote_id, reason = struct.unpack_from(">16xH10xI2xH", answer)
        self.assertEqual((attribute, remote_id, reason), (0x12, 77, 8))

    @staticmethod
    def next_datagram(peer):
        with peer.makefile("rb") as stream:
            while True:
                frame = stream.read(struct.unpack(">I", stream.read(4))[0])
                if frame[12:14] == b"\x08\x00":
                    return frame[62:]


@needs("rping")
class ConnectionsFull(ConnectionCase):
    def test_a_server_behind_a_dead_link_is_unreachable(self):
        output = self.shell("! rping -c -a $RNICSIM_ADDR0", "--fault", "down start=0ms", "--stats")
        self.assertIn("UNREACHABLE, error -110", self.errors)
        self.assertEqual((self.count(output, "retries"), self.count(output, "timeouts")), (15, 1))


if __name__ == "__main__":
    main()
