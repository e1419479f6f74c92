"""What tools see under `rnicsim exec`, and the limits that programs meet. Each class is one CTest test."""
import json
import re
import shutil

from harness import BUILD, ExecCase, main, needs

INTERFACES = ("pvrdma", "mlx5", "ocrdma")
PORT = "/sys/class/infiniband/rnic0/ports/1"
TRAFFIC = "verbs-check --device rnic0 --peer-device rnic1 --transports rc --operations write >&2"


class ToolsCase(ExecCase):
    provoked = {"rkey-range"}

    def install(self):
        super().install()
        shutil.copy(BUILD / "bin/tools_inside", self.prefix / "bin")

    def inside(self, tests, *options):
        output = self.shell(f"tools_inside --gtest_filter='{tests}'", *options)
        self.assertRegex(output, r"PASSED  \] [1-9]")


@needs("ibstat", "ibstatus", "rdma")
class Tools(ToolsCase):
    def test_ibstat_describes_each_adapter(self):
        self.assertEqual(self.shell("ibstat -l"), "rnic0\nrnic1\n")
        self.assertEqual(re.sub(r"\s+", " ", self.shell("ibstat rnic1", "--interface", "mlx5")),
                         "CA 'rnic1' CA type: MT4119 Number of ports: 1 Firmware version: 1.0.0 Hardware version: 0 "
                         "Node GUID: 0x00000afffe000002 System image GUID: 0x00000afffe000002 Port 1: State: Active "
                         "Physical state: LinkUp Rate: 100 Base lid: 0 LMC: 0 SM lid: 0 Capability mask: 0x04010000 "
                         "Port GUID: 0x00000afffe000002 Link layer: Ethernet ")

    def test_ibstatus_gives_the_rate(self):
        output = self.shell("ibstatus", "--set", "adapter.mac.rate=25Gb/s")
        self.assertEqual(re.findall(r"rate:\s+(.*)", output), ["25 Gb/sec (1X EDR)"] * 2)
        self.assertEqual(re.findall(r"\tstate:\s+(.*)", output), ["4: ACTIVE"] * 2)

    def test_rdma_lists_devices_and_links(self):
        self.assertRegex(self.shell("rdma dev show rnic1"),
                         "^1: rnic1: node_type ca fw 1.0.0 node_guid 0000:0aff:fe00:0002")
        self.assertEqual(self.shell("RNICSIM_HOST=1 rdma link").strip(),
                         "link rnic1/1 state ACTIVE physical_state LINK_UP netdev roce1")
        self.assertIn("copy-on-fork on", self.shell("rdma system"))

    def test_netlink_and_sysfs_name_the_same_interface(self):
        output = self.shell(f"cat {PORT}/gid_attrs/ndevs/1; ls {PORT}/../../device/net")
        self.assertEqual(output, "roce0\nroce0\n")

    def test_a_change_is_refused(self):
        self.shell("! rdma dev set rnic0 name other && ! rdma statistic qp set link rnic0/1 auto type on")
        self.assertEqual(self.errors.count("Operation not permitted"), 2)

    def test_the_state_follows_the_link(self):
        look = f"cat {PORT}/state {PORT}/counters/link_downed; rdma link show rnic0/1 | cut -d' ' -f4"
        script = ("import os, time\n"
                  f"open('{PORT}/state')\n"  # from here on its sleeps are simulated
                  "for pause in (0, 4, 4):\n"
                  "    time.sleep(pause)\n"
                  f"    os.system({look!r})\n")
        output = self.rnicsim("exec", "--fault", "down start=3.5s end=7.5s", "--", "python3", "-c", script)
        self.assertEqual(output.split(), "4: ACTIVE 0 ACTIVE 1: DOWN 1 DOWN 4: ACTIVE 1 ACTIVE".split())

    def test_the_pci_function_is_the_models(self):
        output = self.shell("cd /sys/class/infiniband/rnic0/device;"
                            "cat numa_node current_link_speed current_link_width;"
                            "cmp local_cpulist /sys/devices/system/cpu/online",
                            "--set", "pcie.generation=3", "--set", "pcie.lanes=8")
        self.assertEqual(output, "-1\n8.0 GT/s PCIe\n8\n")

    def test_the_c_library_finds_the_adapters(self):
        self.inside("Paths.*")

    def test_netlink_does_not_trust_requests(self):
        self.inside("Netlink.*")


@needs("rdma")
class Counters(ToolsCase):
    def test_every_way_to_a_counter_gives_its_present_value(self):
        name = "port_xmit_packets"
        ways = [f"cat {PORT}/counters/{name}",
                f"(cd {PORT}/counters; cat {name})",
                f"(cd /sys/class; cat infiniband/rnic0/ports/1/counters/{name})",
                f"grep -r . {PORT} | sed -n 's/.*{name}://p'",
                f"find {PORT}/ -name {name} -exec cat {{}} +",
                f"cat /sys/class/infiniband/*0/ports/*/counters/{name}",
                f"cat $(realpath {PORT})/counters/{name}",
                f"(read value <{PORT}/counters/{name}; echo $value)",
                f"awk '{{ print }}' {PORT}/counters/{name}",
                f"cp -r {PORT}/counters copy; cat copy/{name}",
                f"python3 -c \"import glob; print(int(open(glob.glob('{PORT}/*/{name}')[0]).read()))\""]
        output = self.shell("; ".join(f"{TRAFFIC}; {way}" for way in ways), "--stats")
        values = [int(line) for line in output.splitlines()[:len(ways)]]
        self.assertGreater(values[0], 100)
        self.assertEqual(values, [values[0] * (runs + 1) for runs in range(len(ways))])
        self.assertRegex(output, rf"{name} +{values[-1]}\b")

    def test_an_open_counter_can_be_read_again(self):
        self.inside("OpenCounter.*")

    def test_a_counter_cannot_be_written(self):
        if self.shell("id -u") == "0\n":
            self.skipTest("root may write any file")
        self.shell(f"cat {PORT}/counters/link_downed && ! echo 1 | tee {PORT}/counters/link_downed")
        self.assertIn("Permission denied", self.errors)

    def test_rdma_statistic_and_hw_counters_agree_and_show_a_loss(self):
        for interface in INTERFACES:
            with self.subTest(interface):
                output = self.shell(f"{TRAFFIC}; rdma -j statistic show link rnic0/1; cd {PORT}/hw_counters; grep . *",
                                    "--interface", interface, "--fault", "drop write nth=3")
                first, *lines = output.splitlines()
                files = {name: int(value) for name, value in (line.split(":") for line in lines)}
                self.assertEqual(json.loads(first), [{"ifname": "rnic0", "port": 1, **files}])
                self.assertEqual(files["local_ack_timeout_err"] + files["packet_seq_err"], 1)

    def test_ionic_has_its_own_names(self):
        names = self.shell(f"ls {PORT}/hw_counters", "--interface", "ionic").split()
        self.assertIn("resp_rx_outof_buf", names)
        self.assertNotIn("out_of_buffer", names)

    def test_no_qp_or_region_has_counters_of_its_own(self):
        output = self.shell("rdma statistic qp show && rdma statistic mr && rdma statistic qp mode link rnic0/1")
        self.assertEqual(output.strip(), "link rnic0/1 mode qp auto off")


@needs("rdma")
class Resources(ToolsCase):
    def test_the_objects_of_a_process_are_shown(self):
        for interface in INTERFACES:
            with self.subTest(interface):
                self.inside("Shown.*:Listener.*", "--interface", interface)


class Limits(ToolsCase):
    provoked = {"resource-limit", "size-limit"}

    def test_the_defaults_have_room_for_applications(self):
        for interface in INTERFACES:
            with self.subTest(interface):
                self.inside("Capacity.*", "--interface", interface)
                self.assertEqual(self.rules_broken(), set())

    @needs("ibv_devinfo")
    def test_mlx5_offers_regions_of_a_tebibyte(self):
        self.assertRegex(self.shell("ibv_devinfo -v -d rnic0", "--interface", "mlx5"),
                         rf"max_mr_size:\s+{1 << 40:#x}\n")

    def test_each_limit_names_its_parameter(self):
        limits = {"contexts": 64, "pds": 8, "cqs": 8, "qps": 8, "mrs": 8, "mr_size": "1MiB", "cq_entries": 64}
        for interface in INTERFACES:
            for name, value in limits.items():
                with self.subTest(interface=interface, limit=name):
                    self.inside(f"AtTheLimit.{name}", "--interface", interface,
                                "--set", f"adapter.limits.{name}={value}")
                    self.assertIn(f"raise adapter.limits.{name},", self.errors)

    def test_a_replay_repeats_the_kernels_diagnosis_and_takes_huge_pages(self):
        self.inside("*.ARegionMayBe*:*.mr_size", "--interface", "mlx5", "--set", "adapter.limits.mr_size=8GiB",
                    "--record", "run.rec")
        self.rnicsim("run", "--replay", "run.rec", status=1)
        self.assertIn("raise adapter.limits.mr_size,", self.errors)
        self.assertNotIn("diverges", self.errors)


if __name__ == "__main__":
    main()
