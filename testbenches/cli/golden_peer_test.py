"""The golden peer and its suite, through the Python package and so through the C functions."""
import struct
import zlib

from peer_pair import US, PairTest, PeerDesign, rnicsim

Opcode, Request, Status = rnicsim.Opcode, rnicsim.Request, rnicsim.Status
EVERYTHING = {"responder": "all", "requester": "all", "qps": 2, "max_reads": 2, "patience": "2us"}


def sealed(frame):
    """An IPv4 frame with its ICRC made anew."""
    masked = bytearray(frame[14:-4])
    for at in (1, 8, 10, 11, 26, 27, 32):
        masked[at] = 0xff
    return bytes(frame[:-4]) + struct.pack("<I", zlib.crc32(b"\xff" * 8 + masked))


def changing(offset, value):
    """Counted from the base transport header."""
    return lambda frame: sealed(frame[:42 + offset] + value + frame[42 + offset + len(value):])


class GoldenPeer(PairTest):
    def rules(self):
        return [finding.rule for finding in self.peer.findings()]

    def test_it_answers_every_operation_and_its_capture_passes_the_checker(self):
        self.plug(pcap=self.folder / "a b.pcap")
        self.connect(mtu=256)
        data = bytes(range(251)) * 3
        self.other.write(0x1000, data)
        self.assertEqual(self.carry_out(Opcode.WRITE, len(data), id=5), rnicsim.Completion(5, Opcode.WRITE, length=753))
        self.assertEqual(self.peer.read(0x2000, len(data) + 1), data + b"\0")
        self.peer.write(0x2000, struct.pack("<Q", 40))
        self.carry_out(Opcode.FETCH_ADD, 8, swap_or_add=2)
        self.carry_out(Opcode.COMPARE_SWAP, 8, compare=42, swap_or_add=7)
        self.assertEqual(self.other.read(0x1000, 8), struct.pack("<Q", 42))
        self.carry_out(Opcode.READ, len(data))
        self.assertEqual(self.other.read(0x1000, len(data)), struct.pack("<Q", 7) + data[8:])
        for id in range(3):
            self.qp.post_receive(0x3000, 100, id)
        self.carry_out(Opcode.SEND_IMMEDIATE, immediate=0x01020304)
        self.assertEqual(self.frames[-1][54:58], bytes([1, 2, 3, 4]))
        self.carry_out(Opcode.WRITE_IMMEDIATE, 10, immediate=0)
        self.carry_out(Opcode.SEND_INVALIDATE, 0, immediate=0x1234)
        self.assertEqual([(each.opcode, each.length, each.immediate, each.invalidated_key)
                          for each in iter(self.qp.poll, None)],
                         [(Opcode.RECEIVE, 64, 0x01020304, None), (Opcode.RECEIVE_WRITE_IMMEDIATE, 10, 0, None),
                          (Opcode.RECEIVE, 0, None, 0x1234)])
        self.assertEqual(self.rules(), [])
        self.assertEqual(self.carry_out(Opcode.WRITE).status, Status.REMOTE_ACCESS_ERROR)
        self.assertEqual(self.qp.state, rnicsim.QpState.ERROR)
        self.peer.close()
        self.assertEqual(self.tables("check", "--strict", "a b.pcap")["connections"][0]["from_qp"], 2)

    def test_uc_and_ud(self):
        for type, header in (("uc", 0), ("ud", 40)):
            self.plug()
            self.connect(type)
            self.other.write(0x1000, b"hello")
            self.qp.post_receive(0x3000, 100)
            self.assertEqual(self.carry_out(Opcode.SEND, 5).status, Status.SUCCESS)
            self.assertEqual((self.qp.poll().length, self.peer.read(0x3000 + header, 5)), (header + 5, b"hello"))
            self.peer.close()

    def test_a_datagram_keeps_to_the_mtu_and_a_qp_takes_only_its_types_keys(self):
        self.plug()
        self.qp, self.other_qp = self.peer.create_qp("ud", 3), self.other.create_qp("ud", 2)
        self.assertRaisesRegex(rnicsim.Error, "timeout: this type of QP has no use", self.qp.connect, 2, timeout=3)
        self.qp.connect(2, mtu=256)
        self.other_qp.connect(3, mtu=512)
        for peer in (self.peer, self.other):
            peer.create_region(0x1000, 0x10000)
        self.assertRaisesRegex(rnicsim.Error, "mtu of 512", self.carry_out, Opcode.SEND, 513)
        self.qp.post_receive(0x3000, 1000)
        self.carry_out(Opcode.SEND, 512)
        self.assertEqual(self.rules(), ["path-mtu"])

    def test_its_timer_follows_the_callers_time_alone(self):
        self.plug()
        self.connect(timeout=10, retry_count=1)
        self.qp.post_send(Request(Opcode.WRITE, 0x1000, 8, 0x2000, 0x1234))
        first = self.peer.take()
        self.assertEqual(self.peer.next_event(), 4096_000 << 10)
        self.assertFalse(self.peer.step((4096_000 << 10) - 1))
        self.assertTrue(self.peer.step(4096_000 << 10))
        self.assertEqual(self.peer.take(), first)
        self.peer.step(self.peer.next_event())
        self.assertEqual((self.qp.poll().status, self.peer.next_event()), (Status.RETRY_EXCEEDED, None))

    def test_faults_and_scripted_naks(self):
        for rule, status, requests, least_time in (
                ("drop write nth=1", Status.SUCCESS, 2, 1000), ("drop ack to=design count=2", Status.SUCCESS, 3, 2000),
                ("corrupt from=design count=1", Status.SUCCESS, 2, 1000), ("delay by=50us", Status.SUCCESS, 1, 100),
                ("down end=1.5ms", Status.SUCCESS, 3, 2000), ("nak count=2", Status.SUCCESS, 3, 0),
                ("rnr write count=1 timer=14", Status.SUCCESS, 2, 1280),
                ("nak code=remote-operation psn=0", Status.REMOTE_OPERATION_ERROR, 1, 0),
                ("nak read code=remote-access", Status.SUCCESS, 1, 0),
                ("drop from=design", Status.RETRY_EXCEEDED, 8, 8000)):
            with self.subTest(rule):
                self.plug()
                self.connect()
                self.peer.add_fault(rule)
                self.other_qp.post_send(Request(Opcode.WRITE, 0x1000, 1000, 0x2000, 0x1234))
                while not (completion := self.other_qp.poll()):
                    self.tick(US)
                self.assertEqual((completion.status, len(self.frames)), (status, requests))
                self.assertGreaterEqual(self.now, least_time * US)
                self.assertEqual(self.rules(), [])

    def test_it_names_what_the_design_gets_wrong_as_the_frame_arrives(self):
        for rule, tamper in (("msn-count", changing(13, bytes(3))), ("reserved-bits", changing(8, b"\x01")),
                             ("misaddressed", changing(2, b"\x80\x01")), ("misaddressed", changing(7, b"\x00")),
                             ("ack-unsent", changing(11, b"\x09")), ("icrc", lambda frame: frame[:-1] + b"?"),
                             ("frame-length", lambda frame: frame[:-4]), ("frame-length", lambda frame: frame[:5])):
            with self.subTest(rule):
                self.plug()
                self.connect()
                self.tamper = tamper
                self.qp.post_send(Request(Opcode.WRITE, 0x1000, 8, 0x2000, 0x1234))
                self.tick()
                self.assertEqual(self.rules(), [rule])

    def test_an_error_that_the_test_has_not_read_fails_it_at_the_end(self):
        for ignored, expected in (("rnr-wait", "1 errors; the first: reserved-bits"), ("reserved-bits", None)):
            self.plug(ignore=[ignored])
            self.connect()
            self.tamper = changing(8, b"\x81")
            self.carry_out(Opcode.WRITE)
            if expected:
                self.assertRaisesRegex(rnicsim.ProtocolError, expected, self.peer.close)
            else:
                self.peer.close()

    def test_the_checker_stays_right_when_it_gives_its_memory_back(self):
        self.plug()
        self.connect(mtu=256, send_psn=0xff0000, receive_psn=0xff0000)
        self.peer.add_fault("drop probability=0.01%")
        for _ in range(600):
            self.assertEqual(self.carry_out(Opcode.WRITE, 0xe000).status, Status.SUCCESS)
        self.assertEqual(self.rules(), [])

    def test_it_answers_arp_which_no_fault_hits(self):
        self.plug()
        self.peer.add_fault("drop")
        asker = bytes([2, 0, 10, 0, 0, 1, 10, 0, 0, 1])
        self.peer.give(b"\xff" * 6 + asker[:6] + bytes([8, 6, 0, 1, 8, 0, 6, 4, 0, 1]) +
                       asker + bytes(6) + bytes([10, 0, 0, 2]))
        self.assertEqual(self.peer.take()[20:42], bytes([0, 2, 2, 0, 10, 0, 0, 2, 10, 0, 0, 2]) + asker)

    def test_misuse_names_its_cause_and_changes_nothing(self):
        self.plug()
        self.connect()
        peer, qp, idle = self.peer, self.qp, self.peer.create_qp("uc")
        peer.step(5)
        for cause, misuse in {
            "design_ip": lambda: rnicsim.Peer(desing_ip="10.0.0.9"),
            "no IPv4 or IPv6": lambda: rnicsim.Peer(ip="10.0.0"),
            "differ in version": lambda: rnicsim.Peer(ip="fe80::9"),
            "only for a framing": lambda: rnicsim.Peer(udp_port=5),
            "no-such": lambda: rnicsim.Peer(pcap=self.folder / "no-such" / "x.pcap"),
            "goes back": lambda: peer.step(4),
            "overlaps": lambda: peer.create_region(0xfff, 2),
            "upper 24 bits": lambda: peer.create_region(0x100000, 8, key=0x1299),
            "4 GiB": lambda: peer.create_region(1 << 40, 1 << 33),
            "no region of the peer holds": lambda: qp.post_send(Request(Opcode.SEND, 0x10fff, 2)),
            "8 bytes": lambda: qp.post_send(Request(Opcode.FETCH_ADD, 0x1000, 4)),
            "32 bits": lambda: qp.post_send(Request(Opcode.SEND, immediate=1 << 32)),
            "64 bits": lambda: qp.post_send(Request(Opcode.SEND, id=-1)),
            "not connected": lambda: idle.post_send(Request(Opcode.SEND)),
            "connected already": lambda: qp.connect(9),
            "another QP is connected": lambda: idle.connect(2),
            "not 256, 512": lambda: idle.connect(9, mtu=1500),
            "has a QP 11259375 already": lambda: peer.create_qp(number=0xabcdef),
            "no QP 99": lambda: rnicsim.Qp(peer, 99).poll(),
            "peer, design": lambda: peer.add_fault("drop from=host0"),
            "no other kind": lambda: peer.add_fault("nak ack"),
            "names no operation": lambda: rnicsim.Suite(peer, None),
            "no case 99": lambda: rnicsim.Suite(peer, None, responder="all", cases=99),
            "offers none": lambda: rnicsim.Suite(peer, None, responder="write", cases="44-50"),
        }.items():
            with self.subTest(cause):
                self.assertRaisesRegex(rnicsim.Error, cause, misuse)
        peer.create_region(0x100000, 8)
        self.now = 5
        self.assertEqual(self.carry_out(Opcode.WRITE).status, Status.SUCCESS)
        self.assertRaisesRegex(TypeError, "now must be an int", peer.step, 1e6)
        peer.close()
        peer.close()
        self.assertRaisesRegex(rnicsim.Error, "has been destroyed", peer.take)


class ConformanceSuite(PairTest):
    def test_a_second_peer_passes_it_in_every_framing_and_with_any_seed(self):
        for settings, total in (({}, 79), ({"framing": "udp-payload", "seed": 2}, 79),
                                ({"framing": "no-icrc", "seed": 3}, 77),
                                ({"ips": ("fd00::2", "fd00::1"), "vlan": 7, "pkey": 0x8001, "seed": 4}, 78)):
            with self.subTest(settings):
                self.plug(**settings)
                limits = {"alignment": 64, "lacks": "padding"} if "vlan" in settings else {}
                report = self.run_suite(**EVERYTHING, **limits)
                self.assertIn(f"\n{total} passed, 0 failed", report.text)

    def test_it_repeats_and_asks_only_for_what_is_offered(self):
        captures = []
        for name in ("one.pcap", "two.pcap"):
            self.plug(pcap=self.folder / name)
            report = self.run_suite(requester="send", lacks=["retry", "rnr", "completions"], mtus=1024, patience="2us")
            self.peer.close()
            captures.append((self.folder / name).read_bytes())
        self.assertEqual(captures[0], captures[1])
        self.assertEqual([each.number for each in report.results if each.verdict is rnicsim.Verdict.PASS],
                         [45, 47, 49, 65, 74, 79])
        self.assertRegex(report.text, r"\n  56  not offered .* \(needs retry\)")

    def test_no_case_passes_a_design_that_says_nothing(self):
        self.plug()
        self.tamper = lambda frame: None
        self.assertEqual(len(self.run_suite(**EVERYTHING).failed), 79)

    def test_a_requester_with_wrong_settings_fails_their_cases_alone(self):
        for wrong, cases in (({"retry_count": 7}, [60, 73]), ({"rnr_retry": 6}, [63, 64]), ({"max_reads": 9}, [69]),
                             ({"min_rnr_timer": 1}, [32]), ({"access": 14}, [23, 77, 78])):
            class Stubborn(PeerDesign):
                async def connect(self, to):
                    return await super().connect(rnicsim.Connection(**{**vars(to), **wrong}))

            with self.subTest(wrong):
                self.plug()
                self.assertEqual(self.run_suite(Stubborn(self.other), **EVERYTHING).failed, cases)

    def test_a_failure_names_what_has_come_in_place_of_the_answer(self):
        def unended(frame):
            self.peer.give(frame, is_last=False)

        for tamper, detail in ((unended, "patience of 20 us; the design has not ended a frame, of 62 bytes"),
                               (lambda frame: frame[:36] + b"\xb7\x12" + frame[38:], "UDP port 46866"),
                               (lambda frame: frame[:24] + b"\x12\x34" + frame[26:], "checksum, 0x1234, is wrong")):
            self.plug()
            self.tamper = tamper
            self.assertIn(detail, self.run_suite(responder="write", cases=1).text)

    def test_a_requester_must_ask_for_its_ack_and_use_the_whole_key(self):
        for tamper, case in ((changing(8, b"\x00"), 79), (changing(20, bytes(2)), 44)):
            self.plug()
            self.tamper = lambda frame: tamper(frame) if frame[42] in (6, 10) or case == 79 else frame
            self.assertEqual(self.run_suite(requester="write", cases=case).failed, [case])

    def test_a_failure_shows_its_frames_and_an_exception_fails_only_its_case(self):
        class Clumsy(PeerDesign):
            async def post_receive(self, *_):
                raise OSError("no receives today")

        self.plug()
        self.tamper = changing(13, bytes(3))
        report = self.run_suite(Clumsy(self.other), responder=["write", "send"], cases=[1, 29])
        self.assertRegex(report.text, r"case 1: .*\n  frame 2 breaks the rule msn-count: .* has the MSN 0, not 1\n"
                                      r" +1 .* peer +RC_WRITE_ONLY .*\n +2 .* design +RC_ACKNOWLEDGE .* msn 0\n")
        self.assertIn("no receives today", report.results[1].detail)
