"""Runs `rnicsim exec` as an ordinary user, from a copy outside the checkout."""
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

BUILD = Path(os.environ["RNICSIM_BUILD"])
NOBODY = 65534
# The rules that our own programs break on purpose.
PROVOKED_BY = {"verbs-check": {"rkey-range"}, "exec_inside": {"cq-in-use", "pd-in-use"},
               "Attributes.": {"feature-not-offered", "qp-attribute-forbidden", "static-rate"},
               "mlx5_inside": {"qp-rights", "rkey-pd"}}
# Line counters are written into the build folder, which only its owner may do.
COUNTS_LINES = "RNICSIM_COVERAGE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def needs(*programs: str) -> Any:
    missing = [program for program in programs if not shutil.which(program, path=os.defpath + ":/usr/sbin")]
    return unittest.skipIf(missing, f"not installed: {' '.join(missing)}")


class ExecCase(unittest.TestCase):
    """Each case has a home directory, which is also the temporary directory of what it runs."""

    time_limit = 240
    # The rules that the case provokes besides, or None if it judges that itself. No other rule may be reported.
    provoked: set[str] | None = set()

    def setUp(self) -> None:
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.root.chmod(0o755)
        self.home = self.root / "home"
        self.home.mkdir()
        self.home.chmod(0o777)
        self.prefix = self.root / "prefix"
        self.install()

    def install(self) -> None:
        programs = [BUILD / "bin" / name for name in ("rnicsim", "verbs-check", "exec_inside", "exec_helper")]
        for source in programs + [Path(os.environ["RNICSIM_PRELOAD"]).resolve()]:
            copy = self.prefix / source.resolve().relative_to(BUILD.resolve())
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy)

    def tearDown(self) -> None:
        self.assertEqual(list(self.home.glob("rnicsim-*")), [], "a run left its directory behind")

    def start(self, *arguments: str, own_network: bool = False, **streams: Any) -> subprocess.Popen[str]:
        drops_root = os.getuid() == 0 and not COUNTS_LINES
        user: dict[str, Any] = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if drops_root else {}
        environment = {"PATH": f"{self.prefix}/bin:{os.defpath}:/usr/sbin", "HOME": str(self.home),
                       "TMPDIR": str(self.home)}
        command = [str(self.prefix / "bin/rnicsim"), *arguments]
        if own_network:
            command, user = self.in_own_network(environment) + command, {}
        return subprocess.Popen(command, cwd=self.home, env=environment, text=True, stdin=subprocess.DEVNULL, **streams,
                                **user)

    def in_own_network(self, environment: dict[str, str]) -> list[str]:
        """The start of a command that runs as an ordinary user with only a loopback interface."""
        if os.getuid() == 0 and not COUNTS_LINES:
            enter, leave = ["unshare", "--net"], f"setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups"
        else:
            enter, leave = ["unshare", "--net", "--map-root-user"], f"unshare --map-user {NOBODY} --map-group {NOBODY}"
        start = [*enter, "sh", "-c", f'ip link set lo up && exec {leave} "$@"', "sh"]
        if subprocess.run([*start, "true"], env=environment, capture_output=True).returncode != 0:
            self.skipTest("this user cannot make a network namespace")
        return start

    def rnicsim(self, *arguments: str, status: int = 0) -> str:
        """Returns standard output. Standard error is in self.errors, and in the file `errors` during the run."""
        errors = self.home / "errors"
        with errors.open("w") as log, self.start(*arguments, stdout=subprocess.PIPE, stderr=log) as process:
            try:
                output = process.communicate(timeout=self.time_limit)[0]
            except subprocess.TimeoutExpired:
                process.kill()
                output = process.communicate()[0] + "\n(timed out)"
        self.errors = errors.read_text()
        self.assertEqual(process.returncode, status, f"{arguments}\n{output}\n{self.errors}")
        if self.provoked is not None:
            own = [rules for program, rules in PROVOKED_BY.items() if program in " ".join(arguments)]
            self.assertLessEqual(self.rules_broken(), self.provoked.union(*own), self.errors)
        return output

    def rules_broken(self) -> set[str]:
        return set(re.findall(r"error\[([a-z-]+)\]", self.errors))

    def shell(self, script: str, *options: str, status: int = 0) -> str:
        return self.rnicsim("exec", *options, "--", "sh", "-c", script, status=status)

    def pair(self, server: str, ready: str, client: str, *options: str) -> str:
        """Returns the client's output. Neither side may fail, nor the adapter find fault with them."""
        await_server = f"until {ready}; do kill -0 $! || exit; sleep 0.02; done"
        output = self.shell(f"{server} >&2 & {await_server}; {client} && wait $!", *options)
        self.assertNotIn("error[", self.errors)
        return output

    def tcp_pair(self, program: str, *options: str) -> str:
        """For programs that take -d and -p, and exchange their addresses over TCP."""
        port = free_port()
        return self.pair(f"{program} -p {port} -d rnic0", f"grep -qs ':{port:04X} 0*:0000 0A' /proc/net/tcp*",
                         f"{program} -p {port} -d rnic1 localhost", *options)

    def cm_pair(self, server: str, client: str) -> str:
        """For programs that listen with librdmacm."""
        return self.pair(server, "grep -q 'listens on port' errors", client, "--log", "connection_manager")


def main() -> None:
    result = unittest.main(exit=False).result
    for _, reason in result.skipped:
        print("skipped:", reason)
    sys.exit(1 if not result.wasSuccessful() else 77 if len(result.skipped) >= result.testsRun else 0)
