"""A project outside the checkout builds against the library."""
import os
import shutil

from program import BUILD, ROOT, ProgramTest


def build_and_run_example(test, *options):
    shutil.copytree(ROOT / "examples" / "testbench", test.folder / "project")
    test.execute("cmake", "-S", "project", "-B", "build", "-G", "Ninja", *options)
    test.execute("cmake", "--build", "build", "--target", "write_under_loss", "--parallel", os.cpu_count())
    test.assertIn("host1 got: hello over RDMA\nframes dropped: 1\n", test.execute("build/write_under_loss").stdout)


class InstalledPackage(ProgramTest):
    def test_find_package_finds_it_after_it_has_been_moved(self):
        if b"__asan_init" in (BUILD / "bin" / "rnicsim").read_bytes():
            raise SystemExit(77)  # a library built with sanitizers links only into programs that are
        self.execute("cmake", "--install", BUILD, "--prefix", self.folder / "first")
        prefix = (self.folder / "first").rename(self.folder / "moved")
        self.assertIn("write", self.execute(prefix / "bin" / "rnicsim", "run").stdout)
        build_and_run_example(self, f"-DCMAKE_PREFIX_PATH={prefix}")


class FullFetchContent(ProgramTest):
    def test_it_builds_from_a_git_url(self):
        if not (ROOT / ".git").exists():
            raise SystemExit(77)  # there is no repository to fetch from
        self.execute("git", "init", "--bare", "--initial-branch", "main", "rnicsim.git")
        self.execute("git", "-C", ROOT, "push", self.folder / "rnicsim.git", "HEAD:refs/heads/main")
        build_and_run_example(self, f"-DRNICSIM_GIT_URL=file://{self.folder}/rnicsim.git")
