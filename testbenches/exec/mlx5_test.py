"""Judges the mlx5 interface by its stock provider. Each class is one CTest test."""
import re
import shutil
from pathlib import Path

import exec_test
from harness import BUILD, ExecCase, main, needs

TWO_HOSTS = "--device rnic0 --peer-device rnic1 --max-size 70000"


class Mlx5Case(ExecCase):
    def shell(self, script, *options, status=0):
        return super().shell(script, "--interface", "mlx5", *options, status=status)

    def perftest(self, command, *options):
        return exec_test.result_rows(self.tcp_pair(f"{command} -F", *options))[-1]

    def claim_domain_files(self):
        """The stock programs name their XRC domains by fixed paths, which another user may own."""
        files = [Path(f"/tmp/xrc_domain{suffix}") for suffix in ("", "_server", "_client")]
        if any(file.exists() for file in files):
            self.skipTest("/tmp/xrc_domain* belongs to another run")
        for file in files:
            self.addCleanup(file.unlink, missing_ok=True)


@needs("ibv_devinfo", "ib_send_bw")
class Mlx5(Mlx5Case):
    def test_the_device_is_a_connectx_with_a_clock(self):
        self.assertRegex(self.shell("ibv_devinfo -v -d rnic0"),
                         r"(?s)0x15b3.*XRC.*hca_core_clock:\s+1000000kHZ.*ACTIVE")

    def test_direct_verbs_xrc_and_raw_packets_with_both_sizes_of_completion(self):
        shutil.copy(BUILD / "bin/mlx5_inside", self.prefix / "bin")
        for size in (64, 128):
            self.assertIn("[  PASSED  ]", self.shell(f"MLX5_CQE_SIZE={size} mlx5_inside"))

    def test_contexts_are_isolated(self):
        self.assertIn("[  PASSED  ] 4 tests", self.shell("exec_inside --gtest_filter=Isolation.*"))

    def test_every_byte_arrives_on_every_transport(self):
        for command, options, count in (
                ("verbs-check --gid-index 1", (), 29),
                ("MLX5_CQE_SIZE=128 MLX5_SINGLE_THREADED=1 verbs-check --events", ("--timing", "lt"), 29),
                ("verbs-check", ("--set", "host1.adapter.interface=pvrdma"), 24)):
            with self.subTest(command=command, options=options):
                output = self.shell(f"{command} {TWO_HOSTS}", *options)
                self.assertEqual(len(re.findall("^passed", output, re.MULTILINE)), count, output)

    def test_pingpong(self):
        for command in ("rc_pingpong -N -t", "uc_pingpong", "ud_pingpong -e", "srq_pingpong"):
            with self.subTest(command=command):
                self.assertIn("50 iters in", self.tcp_pair(f"ibv_{command} -g 1 -c -n 50"))

    def test_xrc_programs(self):
        self.claim_domain_files()
        self.assertIn("success", self.tcp_pair("ibv_xsrq_pingpong -g 1 -n 50"))
        self.assertGreater(self.perftest("ib_atomic_lat -c XRC -n 50")[3], 0)

    def test_perftest(self):
        for command in ("send_lat -c UD", "write_lat -c UC", "send_bw --use-srq -s 64", "read_bw -s 4096 -q 2"):
            with self.subTest(command=command):
                self.assertGreater(self.perftest(f"ib_{command} -n 50")[3], 0)

    def latency_and_pushes(self, variables, arguments=""):
        output = self.tcp_pair(f"{variables} ib_write_lat -F -n 50 {arguments}", "--stats")
        return exec_test.result_rows(output)[0][4], sum(map(int, re.findall(r"descriptors_pushed +(\d+)", output)))

    def test_blueflame_saves_one_dma_read(self):
        pushed, pushes = self.latency_and_pushes("")
        fetched, no_pushes = self.latency_and_pushes("MLX5_SHUT_UP_BF=1")
        gathered, _ = self.latency_and_pushes("", "-I 0")
        print(f"write latency: {pushed} us pushed, {fetched} us fetched, {gathered} us pushed without inline data")
        self.assertEqual((pushes, no_pushes), (100, 0))
        self.assertAlmostEqual(fetched - pushed, gathered - pushed, delta=0.1 * (gathered - pushed))

    def test_other_variables_turn_blueflame_off(self):
        self.assertEqual(self.latency_and_pushes("MLX5_POST_SEND_PREFER_BF=0", "-I 0")[1], 0)
        # Only the last of two registers can push, and it is kept for one QP unless none is of low latency.
        for low_latency, pushes in ((1, 20), (0, 40)):
            output = self.tcp_pair(f"MLX5_TOTAL_UUARS=2 MLX5_NUM_LOW_LAT_UUARS={low_latency} "
                                   "ib_write_bw -F -n 20 -s 8 -q 2 -t 1", "--stats")
            self.assertEqual(sum(map(int, re.findall(r"descriptors_pushed +(\d+)", output))), pushes)


@needs("ib_send_bw")
class Mlx5Full(Mlx5Case):
    time_limit = 1200

    def test_perftest_on_every_transport(self):
        self.claim_domain_files()
        for transport, operations in (("RC", exec_test.OPERATIONS), ("XRC", exec_test.OPERATIONS),
                                      ("UC", ("send", "write")), ("UD", ("send",))):
            for command in (f"ib_{operation}_{kind} -c {transport}" for operation in operations
                            for kind in ("lat", "bw")):
                with self.subTest(command=command):
                    self.assertGreater(self.perftest(f"{command} -n 200")[3], 0)


class Mlx5Suite(Mlx5Case, exec_test.RdmaCoreSuite):
    time_limit = 1200
    failures_of_the_provider: set[str] = set()
    least_passes = 100


if __name__ == "__main__":
    main()
