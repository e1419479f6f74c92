"""Judges `rnicsim exec` as a cluster, by the programs that run on one. Each class is one CTest test."""
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from harness import BUILD, ExecCase, free_port, main, needs

# Run by Python, these lines put the process on simulated time.
JOIN = "import ctypes, time; verbs = ctypes.CDLL('libibverbs.so.1'); verbs.ibv_get_device_list(None)\n"


def listens(port):
    return f"grep -qs ':{port:04X} 0*:0000 0A' /proc/net/tcp*"


class ClusterCase(ExecCase):
    def write(self, name, text):
        (self.home / name).write_text(text)

    def perf(self, arguments, column):
        output = self.rnicsim("perf", *arguments.split(), "--interface", "mlx5", "--format", "csv")
        titles, values = (line.split(",") for line in output.split())
        return float(values[titles.index(column)])

    def assert_close(self, found, wanted, tolerance=0.15):
        self.assertAlmostEqual(found, wanted, delta=tolerance * wanted)


@needs("python3", "ip", "ibv_devices")
class Hosts(ClusterCase):
    def test_a_host_has_its_own_name_adapter_and_interface(self):
        output = self.shell("rnicsim-on 2 sh -c 'hostname; uname -n; hostname -I; "
                            "ls /sys/class/net /sys/class/infiniband'", "--hosts", "3")
        self.assertEqual(re.findall(r"^[\w.]+\b(?!:)", output, re.MULTILINE),
                         ["host2", "host2", "10.0.0.3", "rnic2", "lo", "roce2"])

    def test_ip_lists_the_interface(self):
        links = json.loads(self.shell("rnicsim-on 1 ip -j address"))
        self.assertEqual([(link["ifname"], link["addr_info"][0]["local"]) for link in links],
                         [("lo", "127.0.0.1"), ("roce1", "10.0.0.2")])
        self.assertRegex(self.shell("rnicsim-on 1 ip route"), r"^10.0.0.0/16 dev roce1 .*src 10.0.0.2")

    def test_each_host_has_its_own_boot_id(self):
        output = self.shell("for host in 0 1; do rnicsim-on $host cat /proc/sys/kernel/random/boot_id; done")
        self.assertEqual(len(set(output.split())), 2)

    def test_rnicsim_on_returns_the_status_and_refuses_a_missing_host(self):
        self.shell("rnicsim-on 1 sh -c 'exit 9'", status=9)
        for host in ("2", "x", "99999999999999999999"):
            self.shell(f"rnicsim-on {host} true", status=2)
            self.assertIn("a number from 0 to 1", self.errors)

    def test_two_hosts_listen_on_one_port_and_see_who_calls(self):
        self.write("server.py", "import socket, sys\nserver = socket.create_server(('', int(sys.argv[1])))\n"
                   "open(socket.gethostname(), 'w')\nfor _ in range(2):\n    link, (peer, _) = server.accept()\n"
                   "    link.send(f'{peer}>{link.getsockname()[0]}'.encode())\n")
        self.write("client.py", "import socket, sys\n"
                   "print(socket.create_connection((sys.argv[2], int(sys.argv[1]))).recv(99).decode())\n")
        port = free_port()
        output = self.shell(f"for host in 0 1; do rnicsim-on $host python3 server.py {port} & done\n"
                            "until [ -e host0 -a -e host1 ]; do sleep 0.02; done\n"
                            f"for to in host0 $RNICSIM_ADDR1; do rnicsim-on 2 python3 client.py {port} $to; done\n"
                            f"rnicsim-on 1 python3 client.py {port} 127.0.0.1", "--hosts", "3")
        self.assertEqual(output.split(), ["10.0.0.3>10.0.0.1", "10.0.0.3>10.0.0.2", "127.0.0.1>10.0.0.2"])

    def test_each_host_has_its_own_localhost(self):
        self.write("local.py", "import os, socket, sys, time\naddress = ('127.0.0.1', int(sys.argv[1]))\n"
                   "server = socket.create_server(address)\nopen(socket.gethostname(), 'w')\n"
                   "while not all(map(os.path.exists, ('host0', 'host1'))): time.sleep(0.02)\n"
                   "client = socket.create_connection(address)\n"
                   "print(server.accept()[0].getsockname() == client.getpeername() == ('127.0.0.1', address[1]))\n")
        output = self.shell(f"for host in 0 1; do rnicsim-on $host -- python3 local.py {free_port()} & done; wait")
        self.assertEqual(output.split(), ["True", "True"])

    def test_names_and_addresses_are_looked_up_both_ways(self):
        output = self.shell("getent hosts host1 10.0.0.1; "
                            "python3 -c \"import socket; print(socket.gethostbyaddr('10.0.0.2')[0])\"")
        self.assertEqual(output.split(), ["10.0.0.2", "host1", "10.0.0.1", "host0", "host1"])

    def test_a_run_without_frames_says_so(self):
        for script, warns in (("ibv_devinfo", False), ("verbs-check --operations write --max-size 9", True),
                              ("verbs-check --operations write --max-size 9 --peer-device rnic1", False)):
            self.shell(script)
            self.assertEqual("no frame was sent" in self.errors, warns, script)


@needs("python3")
class OwnTime(ClusterCase):
    def python(self, script, *options):
        return self.rnicsim("exec", *options, "--", "python3", "-c", JOIN + script)

    def test_cpu_time_is_charged_at_the_scale_given(self):
        script = ("start, cpu = time.monotonic(), time.thread_time()\nwhile time.thread_time() < cpu + 0.03: pass\n"
                  "print(time.monotonic() - start)")
        self.assertLess(float(self.python(script)), 1e-6)
        # The thread's own count includes the probes for a spin, which are not charged.
        self.assert_close(float(self.python(script, "--cpu-scale", "10")), 0.2, 0.55)
        self.rnicsim("exec", "--cpu-scale", "-1", "--", "true", status=2)

    def test_a_loop_that_only_a_timer_ends_is_released_with_a_warning(self):
        self.python("import signal\nsignal.signal(signal.SIGALRM, lambda *_: exit())\n"
                    "signal.setitimer(signal.ITIMER_REAL, 0.001)\nfor _ in range(10 ** 18): pass",
                    "--patience", "100ms")
        self.assertRegex(self.errors, r"no call in 0.1 s of CPU time.*--patience")

    def test_a_timer_from_before_the_first_verbs_call_becomes_simulated(self):
        script = ("import signal, time\nsignal.signal(signal.SIGALRM, lambda *_: None)\nstart = time.monotonic()\n"
                  f"signal.setitimer(signal.ITIMER_REAL, 2)\n{JOIN}"
                  "ctypes.CDLL(None).rnicsim_exec_compute(ctypes.c_uint64(10 ** 9))\n"
                  "print(signal.getitimer(signal.ITIMER_REAL)[0] + time.monotonic() - start)")
        self.assert_close(float(self.rnicsim("exec", "--", "python3", "-c", script)), 2, 0.05)


class LoopCase(ClusterCase):
    def loop(self, name):
        """Returns the simulated microseconds that it took."""
        shutil.copy(BUILD / "bin/exec_loops", self.prefix / "bin")
        return float(self.shell(f"exec_loops {name}"))

    def assert_released(self, name, seconds):
        self.assertGreaterEqual(self.loop(name), 1000)
        self.assertRegex(self.errors, f"warning: .* no call in {seconds} s")


class Patience(LoopCase):
    time_limit = 100

    def test_computing_is_free_after_a_timer_and_beside_an_event_loop(self):
        self.assertLess(self.loop("compute-beside-event-loop"), 1)
        self.assertRegex(self.errors, r"\Arnicsim: note: .* the simulation waits.*\n\Z")

    def test_a_distant_or_doubtful_cause_sets_a_later_limit(self):
        for name in ("compute-under-watchdog", "compute-beside-event-reader", "poll-kernel"):
            with self.subTest(name):
                self.assertLess(self.loop(name), 1000)
                self.assertEqual(self.errors, "", "a note would mean the longest limit, and a warning an early one")

    def test_a_loop_that_waits_ends(self):
        for name in ("work-until-alarm", "work-until-sleeper-wakes", "count-until-event-loop-times-out"):
            with self.subTest(name):
                self.assert_released(name, 5)


class Strangers(ClusterCase):
    """Programs that the preloaded library must not harm, or cannot reach."""

    def compile(self, *command):
        subprocess.run(command, cwd=self.home, check=True,
                       env={**os.environ, "GOCACHE": str(self.root / "cache"), "GOPROXY": "off",
                            "HOME": str(self.root)})

    @needs("go", "gcc")
    def test_go_runs_on_simulated_time(self):
        self.compile("go", "build", "-o", "clocks", Path(__file__).parent / "cluster/clocks.go")
        output = self.shell("./clocks", "--interface", "mlx5")
        print(output)
        self.assertEqual(self.errors, "")
        shortest, median = ({line.split()[0]: float(line.split()[column]) for line in output.splitlines()}
                            for column in (1, 2))
        latency = self.perf("read_lat -s 8", "lat_typical_us")
        for name in ("read", "read-after-sleep", "read-on-other-thread"):
            self.assert_close(median[name], latency, 0.03)
        self.assertEqual([median[name] for name in ("compute", "exchange", "time-slice")], [0, 0, 0])
        self.assertGreaterEqual(shortest["sleep-before-joining"], 5000)
        self.assertGreaterEqual(shortest["sleep"], 20000)
        for name, length in (("sleep", 20000), ("tick", 10000), ("watch", 100)):
            self.assert_close(median[name], length, 0.25)

    @needs("gcc", "ibv_devices")
    def test_a_static_program_and_a_cleared_environment_get_a_hint(self):
        self.write("main.c", "int main(int count, char** arguments) { return count - 1; }")
        self.compile("gcc", "-static", "-o", "static", "main.c")
        for script, status, hint in (("./static", 0, "^$"), ("./static fail", 1, "static is linked statically"),
                                     ("env -i ibv_devices; true", 0, "ibv_devices is started without LD_PRELOAD"),
                                     ("env -i true", 0, "^$"), ("ibv_devinfo; ./static fail", 1, "^$")):
            self.shell(script, status=status)
            self.assertRegex(self.errors, hint)

    def test_nothing_outlives_a_killed_simulator(self):
        script = "setsid env -i sleep 600 & echo $! $$; wait"
        with self.start("exec", "--", "sh", "-c", script, stdout=subprocess.PIPE) as simulator:
            left = [Path("/proc", process) for process in simulator.stdout.readline().split()]
            simulator.send_signal(signal.SIGKILL)
        for _ in range(600):
            if any(path.exists() for path in left) or any(self.home.glob("rnicsim-*")):
                time.sleep(0.05)
        self.assertEqual([path.exists() for path in left], [False, False])

    @needs("python3", "prlimit")
    def test_running_out_of_descriptors_is_said_plainly(self):
        threads = JOIN + "import threading\nfor _ in range(99): threading.Thread(target=time.sleep, args=[9]).start()"
        self.write("threads.py", threads)
        for script in ("prlimit --nofile=40 python3 threads.py",
                       "prlimit --nofile=99 rnicsim exec -- python3 threads.py"):
            self.shell(script, status=1)
            self.assertRegex(self.errors, "too many open files.*ulimit -n")


class NetworkCase(ClusterCase):
    """Middleware listens on every interface, so it runs in a network namespace of its own."""

    def start(self, *arguments, **streams):
        return super().start(*arguments, **streams, own_network=True)


@needs("mpirun")
class MpiCase(NetworkCase):
    over_ucx = "--mca pml ucx"
    over_libfabric = "--mca pml cm --mca mtl ofi"

    def setUp(self):
        super().setUp()
        if not (BUILD / "bin/mpi_check").exists():
            self.skipTest("mpi_check was not built")
        shutil.copy(BUILD / "bin/mpi_check", self.prefix / "bin")

    def mpi(self, hosts, options, *settings, interface="mlx5", computes=""):
        output = self.shell(f"mpirun -n {hosts} {options} mpi_check {computes}", "--hosts", str(hosts),
                            "--interface", interface, *settings)
        print(hosts, options, interface, output.split("\n")[1:])
        self.assertNotRegex(self.errors, "rnicsim(?!: note)|error")
        lines = output.splitlines()
        self.assertEqual(lines[0].split()[1:], [str(host) for host in range(hosts)])
        return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines[1:])}

    def check_latency_and_repeat_under_load(self, hosts, options):
        # libfabric receives into so many buffers that a short run never finds their translations in the cache.
        settings = ("--set", "adapter.roce.translation_span=1GiB") if options == self.over_libfabric else ()
        first = self.mpi(hosts, options, *settings)
        latency = self.perf(f"send_lat -s 8 --set fabric.hosts={hosts}", "lat_typical_us")
        self.assert_close(first["ping-pong 8"], latency)
        with ExitStack() as stack:
            for _ in range(2):
                stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
            return first, self.mpi(hosts, options, *settings)


class Mpi(MpiCase):
    def test_two_hosts_over_ucx(self):
        self.assertEqual(*self.check_latency_and_repeat_under_load(2, self.over_ucx))

    def test_two_hosts_over_libfabric(self):
        self.assertEqual(*self.check_latency_and_repeat_under_load(2, self.over_libfabric))

    def test_plain_mpirun_uses_the_wire_on_the_default_interface(self):
        self.assertGreater(self.mpi(4, "", interface="pvrdma")["ping-pong 65536"], 65536 * 8 / 100e3)

    def test_nothing_limits_how_long_a_rank_computes(self):
        for options in (self.over_ucx, self.over_libfabric):
            with self.subTest(options):
                self.assertLess(self.mpi(2, options, computes="6")["compute 6"], 0.1)
                self.assertIn("the simulation waits", self.errors)


class PatienceFull(MpiCase, LoopCase):
    time_limit = 1200

    def test_a_rank_computes_for_70_seconds_free_of_charge(self):
        self.assertLess(self.mpi(2, self.over_ucx, computes="70")["compute 70"], 0.1)

    def test_a_loop_that_watches_shared_memory_ends(self):
        self.assert_released("count-until-other-process-wakes", 60)


class MpiFull(MpiCase):
    time_limit = 1200

    def test_more_hosts(self):
        for hosts in (4, 16):
            for options in (self.over_ucx, self.over_libfabric):
                with self.subTest(hosts=hosts, options=options):
                    first, second = self.check_latency_and_repeat_under_load(hosts, options)
                    self.assert_close(second["ping-pong 8"], first["ping-pong 8"], 0.002)
                    # The libraries toss a coin when two ranks connect to each other at once.
                    for name, value in first.items():
                        self.assert_close(second[name], value, 0.1)


class Middleware(NetworkCase):
    def across(self, server, ready, client, *options):
        return self.shell(f"rnicsim-on 0 {server} >&2 & until {ready}; do kill -0 $! || exit; sleep 0.02; done\n"
                          f"rnicsim-on 1 {client} && wait $!", "--interface", "mlx5", *options)

    @needs("fi_pingpong")
    def test_fi_pingpong(self):
        def total_time(endpoint, rounds):
            command = f"fi_pingpong -p verbs -e {endpoint} -S 64 -I {rounds} -c"
            return rounds * float(self.across(command, listens(47592), f"{command} host0").split()[-2])

        # With msg it posts one receive at a time. With rdm it connects within the time that it measures.
        for endpoint, receives in (("msg", 1), ("rdm", 512)):
            with self.subTest(endpoint=endpoint):
                self.assert_close((total_time(endpoint, 600) - total_time(endpoint, 200)) / 400,
                                  self.perf(f"send_lat -s 64 -r {receives}", "lat_typical_us"))
        self.assertGreater(total_time("dgram", 20), 20)

    @needs("fio")
    def test_fio(self):
        self.provoked = {"cq-in-use", "pd-in-use"}  # it destroys its CQ before its QP
        job = "fio --name=job --ioengine=rdma --port=7471 --bs=64k --size=16m --iodepth=8"
        self.shell(f"rnicsim-on 0 {job} --rw=read & until grep -q 'listens on port' errors; do sleep 0.02; done\n"
                   f"rnicsim-on 1 {job} --rw=write --verb=write --hostname=$RNICSIM_ADDR0 --output-format=json "
                   "--output=client.json && wait $!", "--interface", "mlx5", "--log", "connection_manager")
        text = (self.home / "client.json").read_text()
        latency = json.loads(text[text.index("{"):])["jobs"][0]["write"]["clat_ns"]["percentile"]["50.000000"]
        self.assert_close(8 * 65536 * 8 / latency, self.perf("write_bw -s 65536 -t 8", "bw_avg_gbps"), 0.03)

    @needs("qperf")
    def test_qperf(self):
        self.provoked = {"pd-in-use"}  # it frees its PD before its region
        slow = "--set adapter.mac.rate=1Gb/s"  # each test lasts a simulated second
        output = self.across("qperf", listens(19765), "qperf host0 -cm1 -t 1 -m 64K -uu rc_bw rc_lat quit",
                             *slow.split())
        bandwidth, latency = (float(number) for number in re.findall(r"= +(\S+)", output))
        self.assert_close(bandwidth * 8e-9, self.perf(f"send_bw -s 65536 -n 200 {slow}", "bw_avg_gbps"), 0.03)
        self.assert_close(latency / 1000, self.perf(f"send_lat -s 65536 -n 20 {slow}", "lat_typical_us"), 0.03)

    @needs("ucx_perftest")
    def test_ucx_perftest(self):
        # The server takes the client's options, and then those of its batch file.
        self.write("own-device", "test -d rnic0:1\n")
        latency = self.perf("send_lat -s 8", "lat_typical_us")
        bandwidth = self.perf("write_bw -s 65536", "bw_avg_gbps")
        for transport in ("rc_verbs", "rc_mlx5"):
            def final(test):
                output = self.across("ucx_perftest -b own-device", listens(13337),
                                     f"ucx_perftest host0 -x {transport} -d rnic1:1 {test} -n 200 -w 20")
                return [float(cell) for cell in re.findall(r"Final:(.*)", output)[0].split()]
            with self.subTest(transport=transport):
                self.assert_close(final("-t am_lat")[1], latency)
                self.assert_close(final("-t put_bw -D zcopy -s 65536 -O 32")[4] * 8 * 2 ** 20 / 1e9, bandwidth)


if __name__ == "__main__":
    main()
