"""Options, scenario files and their mistakes."""
import csv
import io
import re

from program import ROOT, SCENARIOS, ProgramTest


class Mistakes(ProgramTest):
    def refused(self, *arguments):
        result = self.rnicsim(*arguments, status=2)
        self.assertEqual(result.stdout, "")
        return result.stderr

    def refused_scenario(self, text):
        return self.refused("run", self.write("s.toml", text))

    def test_an_unknown_command_or_option_gets_the_nearest_one(self):
        self.assertIn("did you mean 'params'", self.refused("parms"))
        self.assertIn("did you mean '--pcap'", self.refused("run", "--pacp", "x"))
        self.assertIn("did you mean 'mac'", self.refused("run", "--log", "mak"))
        self.assertIn("did you mean 'lossy'", self.refused("run", "--preset", "losy"))
        self.assertIn("did you mean 'drop'", self.refused("run", "--fault", "dorp"))

    def test_an_unknown_key_gets_file_line_and_the_nearest_name(self):
        self.assertIn("s.toml:3: unknown parameter 'link.dealy'; did you mean 'link.delay'?",
                      self.refused_scenario('format = 1\n[link]\ndealy = "1us"\n'))

    def test_a_bad_value_gets_file_line_and_cause(self):
        self.assertIn("s.toml:2: link.delay: '250' needs a unit", self.refused_scenario("[link]\ndelay = 250\n"))
        self.assertRegex(self.refused_scenario("[link]\ndelay = 250ns\n"), "s.toml:2: .*needs quotes")
        self.assertIn("s.toml:1: fabric.hosts: '50000' is outside", self.refused_scenario("fabric.hosts = 50000"))
        self.assertIn("s.toml:1: there is no host2", self.refused_scenario("host2.link.loss = 0"))
        self.assertIn("s.toml:2: 'drop to=host9': there is no", self.refused_scenario('faults = [\n"drop to=host9"]'))
        self.assertIn("s.toml:2: 'faults' belongs above", self.refused_scenario('[link]\nfaults = ["drop"]'))
        self.assertIn("has no settings", self.refused_scenario(""))
        self.assertIn("reads format 1", self.refused_scenario("format = 2"))

    def test_a_file_beyond_the_limits_is_refused(self):
        self.assertIn("limit of 1 MiB", self.refused("run", "/dev/zero"))
        self.assertIn("dots", self.refused_scenario("a" + ".a" * 100000 + " = 1"))
        self.assertIn("depth", self.refused_scenario("a = " + "[" * 100000))

    def test_an_option_that_would_have_no_effect_is_refused(self):
        self.write("file", "x")
        for arguments, complaint in {
                "run --per-flow": "the demonstration has no flows", "run --replay file --per-flow": "has no flows",
                "run --set traffic.size=1": "no effect on the demonstration", "run --ibdev x": "need --backend verbs",
                "perf read_lat --set traffic.mtu=256": "no effect here", "exec --set traffic.depth=1 true": "no effect",
                "run --pcap a --pcap b": "not both 'a' and 'b'", "params --scenario a --scenario b": "not both",
                "run --follow 1 --follow 2": "only one request", "check file --rules": "checks no capture",
                "params --set host5.link.loss=0": "there is no host5",
                "vm --driver file --no-driver": "contradict", "vm --disk file --append x": "neither --kernel",
                "vm --disk file --no-driver": "neither --driver",
                "vm --guests 0 --soft-roce 1 --driver file": "needs a guest",
                "vm --guests 0 --soft-roce 1 --backend verbs": "needs a guest",
                "vm --interface native": "host0: no driver of Linux binds the interface native",
                "vm --guests 2 --disk file --interface ionic": "host1: no driver of Linux binds",
                "vm --interface mlx5 --set adapter.mlx5.control_plane=mailbox": "binds mlx5 on the mailbox",
                "run --backend verbs --set host1.link.loss=0.1": "so host1.link.loss has nothing to act on",
                "run --backend verbs --set adapter.roce.cnp_interval=1us": "has nothing to act on",
                f"run --backend verbs {SCENARIOS}/faults.toml": "so a fault has nothing to act on",
                "exec --backend verbs --peer tap:x -- true": "not both",
                "vm --trust-peers": "--trust-peers needs --backend verbs",
                "vm --netdev lo": "--netdev needs --backend verbs",
                "vm --backend verbs --pcap x": "no frame",
                "vm --backend verbs --qemu=-nic --qemu=user": "-netdev TYPE,id=NAME",
                "vm --qemu=-enable-kvm": "use --accel", "vm --qemu=-M --qemu=accel=kvm": "use --accel",
                "vm --cpus 2 --qemu=-smp --qemu=4": "give one"}.items():
            self.assertIn(complaint, self.refused(*arguments.split()))
        for option in ((), ("--pcap",), ("--replay",), ("--vcd",), ("--pcap-at",)):
            self.assertIn("the name is empty", self.refused("run", *option, ""))
        self.assertIn("s.toml:1: pcie.lanes is an empty list", self.refused_scenario("pcie.lanes = []"))
        self.rnicsim("params", "--scenario", self.write("s.toml", "faults = []\npreset = []"))

    def test_the_reference_driver_refuses_the_firmware_of_mlx5(self):
        firmware = ("--set", "host1.adapter.interface=mlx5", "--set", "adapter.mlx5.control_plane=firmware")
        for command in ("run", "perf write_bw", "exec true", "lspci"):
            name, *rest = command.split()
            self.assertIn("speaks the mailbox", self.refused(name, *firmware, *rest))

    def test_several_processors_are_refused_under_kvm(self):
        for options in ("--cpus 2", "--qemu=-smp --qemu=2", "--qemu=--machine --qemu=usb=off,smp.cpus=2"):
            self.assertIn("give --accel tcg", self.refused("vm", "--accel", "KVM", *options.split()))

    def test_a_file_that_cannot_be_opened_is_named(self):
        self.assertIn("missing.toml: No such file", self.refused("run", "missing.toml"))
        self.assertIn("cannot write missing/x.vcd", self.refused("run", "--vcd", "missing/x.vcd"))


class Parameters(ProgramTest):
    def values(self, *arguments):
        return {row["path"]: row["value"] for row in self.tables("params", *arguments)["results"]}

    def test_presets_come_first_then_the_file_then_the_options(self):
        self.write("p.toml", 'link.delay = "1us"\nlink.loss = 0.1\nfabric.hosts = 3')
        self.write("s.toml", 'preset = ["lossy", "p.toml"]\nlink.loss = 0.2\nfabric.hosts = 4')
        values = self.values("--scenario", "s.toml", "--set", "fabric.hosts=5")
        self.assertEqual([values[path] for path in ("switch.pfc", "link.delay", "link.loss", "fabric.hosts")],
                         ["false", "1 us", "0.2", "5"])

    def test_a_hosts_own_value_is_listed(self):
        self.assertEqual(self.values("link.delay", "--set", "host1.link.delay=5us", "--set", "host1.link.delay=2000ns"),
                         {"link.delay": "10 ns", "host1.link.delay": "2 us"})

    def test_every_listed_value_is_accepted_back(self):
        listed = self.values()
        del listed["traffic.flows"]
        self.write("all.toml", "".join(f'{path} = "{value}"\n' for path, value in listed.items()))
        self.assertEqual(self.values("--scenario", "all.toml"), self.values())

    def test_csv_has_what_json_has(self):
        rows = csv.DictReader(io.StringIO(self.rnicsim("params", "--format", "csv").stdout))
        self.assertEqual(list(rows), self.tables("params")["results"])

    def test_every_shipped_preset_loads(self):
        for preset in (ROOT / "sc_main" / "scenario" / "presets").glob("*.toml"):
            self.assertEqual(self.values("--preset", preset.stem), self.values("--preset", preset))

    def test_the_version_is_the_projects(self):
        version = re.findall(r"rnicsim VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]
        self.assertRegex(self.rnicsim("--version").stdout,
                         rf"^rnicsim {version} \(commit ([0-9a-f]{{7,}}(, modified)?|unknown)\)\n$")
