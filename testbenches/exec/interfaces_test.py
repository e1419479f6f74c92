"""Judges the ocrdma and ionic interfaces by their stock providers, and every interface against every other."""
import itertools
import re
import shutil

import exec_test
from harness import BUILD, ExecCase, free_port, main, needs

NEWER_LIBRARIES = BUILD / "rdma-core/lib"


class InterfaceCase(ExecCase):
    interface = ""

    def environment_for(self, interface):
        """Words that make a program find the interface's provider."""
        if interface != "ionic":
            return ["env"]
        if not (NEWER_LIBRARIES / "libionic.so.1").exists():
            self.skipTest("Debian's rdma-core has no ionic provider, and scripts/install-rdma-core has not run")
        libraries = self.root / "rdma-core"
        if not libraries.exists():
            # An ordinary user may be unable to read the build folder.
            libraries.mkdir()
            for name in ("ibverbs", "ibumad", "rdmacm", "ionic", "mlx5", "efa", "nl-3", "nl-route-3"):
                for library in NEWER_LIBRARIES.glob(f"lib{name}.so.*"):
                    shutil.copy(library, libraries, follow_symlinks=False)
            for provider in NEWER_LIBRARIES.glob("libibverbs/libionic-*"):
                (libraries / provider.name).symlink_to("libionic.so.1")
            # Debian's uses private symbols of Debian's libibverbs.
            shutil.copy(NEWER_LIBRARIES.parent / "bin/ibv_devinfo", self.prefix / "bin")
        return ["env", f"LD_LIBRARY_PATH={libraries}", "RDMAV_DRIVERS=ionic"]

    def shell(self, script, *options, status=0):
        return self.rnicsim("exec", "--interface", self.interface, *options, "--",
                            *self.environment_for(self.interface), "sh", "-c", script, status=status)

    def setUp(self):
        super().setUp()
        self.environment_for(self.interface)

    def verify(self, count, arguments, *options):
        with self.subTest(arguments=arguments, options=options):
            output = self.shell(f"verbs-check --max-size 70000 {arguments}", *options)
            self.assertEqual(len(re.findall("^passed", output, re.MULTILINE)), count, output)

    def isolation(self):
        self.assertIn("[  PASSED  ] 4 tests", self.shell("exec_inside --gtest_filter=Isolation.*"))

    def pingpong(self, *commands):
        for command in commands:
            with self.subTest(command=command):
                self.assertIn("50 iters in", self.tcp_pair(f"{command} -c -n 50"))

    def perftest(self, *commands):
        for command in commands:
            with self.subTest(command=command):
                self.assertGreater(exec_test.result_rows(self.tcp_pair(f"ib_{command} -F"))[-1][3], 0)

    def write_latency(self, inline, *options):
        """Returns it with the number of descriptors fetched."""
        output = self.tcp_pair(f"ib_write_lat -F -n 50 -I {inline}", "--stats", *options)
        fetches = sum(map(int, re.findall(r"descriptor_fetches +(\d+)", output)))
        return exec_test.result_rows(output)[0][4], fetches


TWO_HOSTS = "--device rnic0 --peer-device rnic1"
PERFTEST = [f"{operation}_{kind} -n 50" for operation in ("send", "write", "read")
            for kind in ("lat", "bw -s 4096 -q 2")] + ["send_lat -n 50 -c UD", "send_bw -n 200 -s 512 -c UD"]


@needs("ibv_devinfo", "ib_send_bw")
class Ocrdma(InterfaceCase):
    interface = "ocrdma"

    def test_the_device_says_what_it_has(self):
        self.assertRegex(self.shell("ibv_devinfo -v -d rnic0"), r"(?s)0x10df.*ATOMIC_NONE.*max_mw:\s+0.*PORT_ACTIVE")

    def test_contexts_are_isolated(self):
        self.isolation()

    def test_every_byte_arrives(self):
        self.verify(20, f"{TWO_HOSTS} --gid-index 1")
        self.verify(20, "--events --seed 2", "--timing", "lt")

    def test_pingpong(self):
        self.pingpong(*(f"ibv_{kind}_pingpong {options}" for kind in ("rc", "ud", "srq")
                        for options in ("-g 0", "-g 1 -e")))

    def test_perftest(self):
        self.perftest(*PERFTEST, "send_lat -n 50 -e", "send_bw -n 50 -s 64 --use-srq")

    def test_an_inline_request_is_pushed_and_needs_no_fetch(self):
        (pushed, no_fetches), (fetched, fetches) = self.write_latency(220), self.write_latency(0)
        self.assertEqual((no_fetches, fetches >= 100), (0, True))
        self.assertLess(pushed, fetched - 0.5)


@needs("ibv_devinfo", "ib_send_bw")
class Ionic(InterfaceCase):
    interface = "ionic"

    def test_the_device_says_what_it_has(self):
        self.assertRegex(self.shell("ibv_devinfo -v -d rnic0"), r"(?s)0x1dd8.*MEM_WINDOW.*max_srq:\s+0.*PORT_ACTIVE")

    def test_contexts_are_isolated(self):
        self.isolation()

    def test_every_byte_arrives_in_each_configuration(self):
        self.verify(12, f"{TWO_HOSTS} --gid-index 1")
        self.verify(12, "--events --seed 2", "--timing", "lt")
        for setting in ("version=1", "pipelines=1", "controller_memory=0"):
            self.verify(12, f"{TWO_HOSTS} --events", "--set", f"adapter.ionic.{setting}")

    def test_a_window_opens_part_of_a_region_until_it_is_invalidated(self):
        self.provoked = {"rkey-invalidated"}
        self.assertIn("[  PASSED  ] 1 test", self.shell("exec_inside --gtest_filter=Traffic.*Window*"))

    def test_the_provider_refuses_version_1_without_all_its_opcodes(self):
        self.shell("! ibv_devinfo", "--set", "adapter.ionic.version=1", "--set", "adapter.ionic.opcodes=10")
        self.assertIn("Failed to open device", self.errors)

    def test_pingpong(self):
        self.pingpong("ibv_rc_pingpong -g 0", "ibv_rc_pingpong -g 1 -N", "ibv_ud_pingpong -g 1")

    def test_perftest(self):
        self.perftest(*PERFTEST, "atomic_lat -n 50", "atomic_bw -n 50")

    def test_controller_memory_saves_the_fetch_and_express_doorbells_the_doorbell(self):
        express = self.write_latency(16)
        resident = self.write_latency(16, "--set", "adapter.ionic.express_doorbells=false")
        fetched = self.write_latency(16, "--set", "adapter.ionic.controller_memory=0")
        self.assertEqual((express[1], resident[1], fetched[1] >= 100), (0, 0, True))
        self.assertLess(express[0], resident[0])
        self.assertLess(resident[0], fetched[0] - 0.25)


@needs("ib_send_bw")
class OcrdmaFull(InterfaceCase):
    interface = "ocrdma"
    time_limit = 1200

    def test_perftest_at_every_size(self):
        self.perftest(*(f"{operation}_{kind} -a -n 20" for operation in ("send", "write", "read")
                        for kind in ("lat", "bw")))

    def test_rings_wrap_many_times(self):
        self.perftest("send_bw -s 64 -n 20000", "send_bw -s 64 -n 8000 -c UD", "write_lat -n 3000")


class IonicFull(OcrdmaFull):
    interface = "ionic"


class OcrdmaSuite(InterfaceCase, exec_test.RdmaCoreSuite):
    interface = "ocrdma"
    failures_of_the_provider: set[str] = set()
    least_passes = 42


class EveryPair(InterfaceCase):
    interface = "pvrdma"
    others = ("pvrdma", "ocrdma", "mlx5")

    def exchange(self, first, second):
        port = free_port()
        check = "verbs-check --max-size 20000 --transports rc,ud --operations send,write-immediate,read"
        server, client = (" ".join([*self.environment_for(name), f"RNICSIM_HOST={host}", check])
                          for host, name in enumerate((first, second)))
        output = self.pair(f"{server} --listen {port}", "true", f"{client} --connect 127.0.0.1 --port {port}",
                           "--set", f"host0.adapter.interface={first}", "--set", f"host1.adapter.interface={second}")
        self.assertEqual(len(re.findall("^passed", output, re.MULTILINE)), 4, output)

    def test_debians_providers_exchange_verified_data(self):
        for first, second in itertools.combinations(self.others, 2):
            with self.subTest(first=first, second=second):
                self.exchange(first, second)

    def test_ionic_exchanges_verified_data_with_each(self):
        self.environment_for("ionic")
        for other in self.others:
            with self.subTest(other=other):
                self.exchange("ionic", other)


class EachInterface(InterfaceCase):
    def on_each(self, command, success, *options, repeats=1):
        for self.interface in ("pvrdma", "mlx5", "ocrdma", "ionic"):
            with self.subTest(self.interface):
                for _ in range(repeats):
                    self.assertRegex(self.shell(command, *options), success)

    def test_a_zero_based_region_is_addressed_by_offset(self):
        self.provoked = {"rkey-range"}
        self.on_each("exec_inside --gtest_filter=Traffic.*ZeroBased*", r"\[  PASSED  \] 1 test")

    def test_attributes_are_obeyed_or_refused(self):
        self.on_each("exec_inside --gtest_filter=Attributes.*", r"\[  PASSED  \] [1-9]")

    def test_a_killed_process_breaks_no_rule(self):
        self.on_each("exec_helper outlive-peers", "finished", "--fatal", "all")

    def test_nor_does_one_that_is_left_running(self):
        self.on_each("exec_helper leave-peer-running", "finished", "--fatal", "all", repeats=5)


if __name__ == "__main__":
    main()
