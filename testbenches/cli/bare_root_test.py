"""Bare Debian 12 systems, made by debootstrap from this machine's mirror, get the packages or a clone."""
import os
import shutil
from pathlib import Path

from manual import Step, follow, steps_of
from program import ROOT, ProgramTest

# In a mount namespace of its own, so that nothing stays mounted. The root is a mount point, as the tests' own
# namespaces need.
ENTER = """mount --make-rprivate / && mount --bind root root && cd root && mount -t proc proc proc &&
    mount --rbind /dev dev && mount --rbind /sys sys && mkdir -p old && pivot_root . old && umount -l old &&
    exec env -i PATH=/usr/bin:/usr/sbin HOME=/root DEBIAN_FRONTEND=noninteractive bash"""


class FullBareRoot(ProgramTest):
    def setUp(self):
        super().setUp()
        if os.getuid() != 0 or not shutil.which("debootstrap") or not (ROOT / ".git").exists():
            self.skipTest("it needs root, debootstrap and a clone")
        mirrors = self.execute("apt-get", "indextargets", "--format", "$(REPO_URI)", "Codename: bookworm").stdout
        if not mirrors:
            self.skipTest("apt knows no mirror of Debian 12")
        self.root = self.folder / "root"
        self.execute("debootstrap", "--variant=minbase", "bookworm", self.root, mirrors.split()[0])
        # The same sources and proxies as here. Nobody is there to agree, and root needs no sudo.
        shutil.rmtree(self.root / "etc/apt")
        shutil.copytree(Path("/etc/apt"), self.root / "etc/apt")
        (self.root / "etc/apt/apt.conf.d/99agree").write_text('APT::Get::Assume-Yes "true";\n')
        self.start = [Step('sudo() { "$@"; }'), Step("apt-get update")]

    def assert_holds(self, steps):
        faults = follow(self.start + steps, self.folder, shell=["unshare", "--mount", "sh", "-c", ENTER])
        self.assertEqual(len(faults), 0, "\n".join(faults))

    def test_the_packages_bring_all_that_they_need(self):
        for package in self.execute(ROOT / "scripts/package").stdout.split():
            shutil.copy(ROOT / package, self.root / "tmp")
        install = "apt-get install --no-install-recommends /tmp/{}_*.deb"
        self.assert_holds([
            Step(install.format("rnicsim")), Step("cd; rnicsim --version", ["rnicsim ... (commit ...)"]),
            Step("rnicsim run", ["operation ...", "write ...", "send ...", "read ..."]),
            Step("rnicsim perf write_lat --preset cx5-100g-roce", ["bytes ...", "2 1000 ..."]),
            Step("rnicsim exec -- ibv_devinfo", ["hca_id: rnic0", "...", "state: PORT_ACTIVE (4)", "..."]),
            Step("rnicsim vm", ["...", "sudo apt install qemu-system-x86 kmod iproute2 busybox-static ...", "..."], 1),
            Step(install.format("rnicsim-peer")), Step("python3 -c 'import rnicsim; rnicsim.Peer()'"),
            Step(install.format("rnicsim-dev")), Step("rnicsim examples testbench && cd testbench"),
            Step("cmake -B build && cmake --build build && build/write_under_loss",
                 ["...", "host1 got: hello over RDMA", "..."]),
            Step("apt-get purge rnicsim rnicsim-dev rnicsim-peer && ! find /usr -ipath '*rnicsim*' | grep .")])

    def test_each_command_of_the_readme_works_in_a_clone(self):
        self.execute("git", "clone", ROOT, self.root / "rnicsim")
        steps = steps_of(ROOT / "README.md")
        # As the README says, vm names the packages that it lacks.
        lacking = Step("eval \"$(rnicsim vm -- true 2>&1 | grep 'sudo apt install')\"")
        steps.insert([step.command.startswith("rnicsim vm") for step in steps].index(True), lacking)
        self.assert_holds([Step("cd /rnicsim"), *steps])
