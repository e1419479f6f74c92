"""A project outside the checkout builds against the library."""
import os
import re
import shutil

from program import BUILD, ROOT, ProgramTest
from waves_test import parse_trace


def build_and_run_example(test, *options):
    shutil.copytree(ROOT / "examples" / "testbench", test.folder / "project")
    test.execute("cmake", "-S", "project", "-B", "build", "-G", "Ninja", *options)
    test.execute("cmake", "--build", "build", "--target", "write_under_loss", "--parallel", os.cpu_count())
    test.assertIn("host1 got: hello over RDMA\nframes dropped: 1\n", test.execute("build/write_under_loss").stdout)


def install(test):
    program = (BUILD / "bin" / "rnicsim").read_bytes()
    if b"__asan_init" in program or b".gcda" in program:
        test.skipTest("an instrumented library links only into programs that are too")
    test.execute("cmake", "--install", BUILD, "--prefix", test.folder / "first")
    return (test.folder / "first").rename(test.folder / "moved")


def build_installed_example(test, name):
    prefix = install(test)
    test.execute("cmake", "-S", prefix / "share" / "rnicsim" / "examples" / name, "-B", "build", "-G", "Ninja",
                 f"-DCMAKE_PREFIX_PATH={prefix}")
    test.execute("cmake", "--build", "build", "--parallel", 2)


class InstalledPackage(ProgramTest):
    def test_find_package_finds_it_after_it_has_been_moved(self):
        prefix = install(self)
        self.assertIn("write", self.execute(prefix / "bin" / "rnicsim", "run").stdout)
        build_and_run_example(self, f"-DCMAKE_PREFIX_PATH={prefix}")


class InstalledFixture(ProgramTest):
    def test_it_closes_its_coverage_and_a_failure_replays_from_its_seed(self):
        build_installed_example(self, "fixture")
        self.assertRegex(self.execute("build/random_traffic").stdout, r"total +(\d+) +\1 +100.0")
        self.assertEqual(list(self.folder.glob("random_traffic*")), [])

        def faulty_run(seed):
            result = self.execute("build/random_traffic", "host1.adapter.fault.aborted_read=200", status=1,
                                  env={**os.environ, "RNICSIM_SEED": seed})
            seed = re.search(r"To replay it: RNICSIM_SEED=(\d+)", result.stderr)[1]
            waves = self.folder / f"random_traffic-{seed}.vcd"
            self.execute("vcd2fst", waves, "x.fst")
            return seed, result.stderr, waves.rename(self.folder / "x.vcd").read_bytes()

        first = faulty_run("random")
        self.assertTrue(faulty_run(first[0]) == first, first[1])
        self.assertFalse(faulty_run("7")[2] == first[2], "the seed changes nothing")


class InstalledForeignPlatform(ProgramTest):
    def test_it_moves_data_and_traces_under_the_foreign_hierarchy(self):
        build_installed_example(self, "foreign_platform")
        self.assertIn("20000 bytes arrived", self.execute("build/foreign_platform", "at", "x.vcd").stdout)
        waves = parse_trace((self.folder / "x.vcd").read_text())
        self.assertEqual([value for _, value in waves["right.nic.roce.rx_packet"]].count(1), 5)


class InstalledRtl(ProgramTest):
    def test_it_runs_inside_the_adapter(self):
        if not shutil.which("verilator"):
            self.skipTest("Verilator is not installed")
        build_installed_example(self, "rtl")
        self.assertRegex(self.execute("build/rtl_in_the_adapter").stdout, r"RTL sent \d{3,} interrupts in \d+ cycles")


class InstalledRegisters(ProgramTest):
    def test_c_code_reads_the_adapter_through_the_generated_header(self):
        build_installed_example(self, "registers")
        self.assertEqual(self.execute("build/peek_registers").stdout, "02:00:0a:00:00:01\n")


class InstalledOwnInterface(ProgramTest):
    def test_a_driver_in_c_sends_a_message_without_a_diagnosis(self):
        build_installed_example(self, "own_interface")
        result = self.execute("build/own_interface")
        self.assertIn("2000 bytes arrived, with 2 doorbells", result.stdout)
        self.assertNotRegex(result.stdout + result.stderr, r"(error|warning)\[")


class InstalledBlocksAlone(ProgramTest):
    def test_two_blocks_run_on_stock_sockets(self):
        build_installed_example(self, "blocks_alone")
        decoder = self.execute("build/doorbell_decoder_alone")
        self.assertIn("25 ns: queue 5 has index 3\n", decoder.stdout)
        self.assertIn("error[doorbell-wrong-context]", decoder.stderr)
        self.assertIn("50 ns: entry of request 100\n60 ns: entry of request 101\n",
                      self.execute("build/cq_engine_alone").stdout)


class InstalledOwnCqEngine(ProgramTest):
    def test_it_serves_whole_adapters(self):
        build_installed_example(self, "own_cq_engine")
        self.assertRegex(self.execute("build/own_cq_engine").stdout, r"engine wrote \d{3,} entries")


class InstalledLibraries(ProgramTest):
    PROJECT = """cmake_minimum_required(VERSION 3.25)
        project(plug LANGUAGES CXX)
        find_package(rnicsim 0.1 REQUIRED)
        add_library(everything SHARED everything.cpp)
        target_link_libraries(everything PRIVATE rnicsim::kit rnicsim::check rnicsim::exec rnicsim::qemu rnicsim::verbs)
        target_link_options(everything PRIVATE -Wl,--whole-archive {archives} -Wl,--no-whole-archive)
        add_executable(adapter_only adapter_only.cpp)
        target_link_libraries(adapter_only PRIVATE rnicsim::adapter)
        """
    ADAPTER_ONLY = """#include <rnicsim/adapter/adapter.hpp>
        int sc_main(int, char**) { rnicsim::adapter::Adapter adapter("adapter", {}); return 0; }
        """

    def test_every_header_compiles_all_fits_a_shared_library_and_the_adapter_needs_no_bridge(self):
        prefix = install(self)
        headers = sorted(file.relative_to(prefix / "include") for file in (prefix / "include").rglob("*.hpp"))
        self.assertLessEqual({"adapter/cq_engine.hpp", "abi/mlx5.hpp", "interfaces/ionic/ionic_formats.hpp"},
                             {str(header.relative_to("rnicsim")) for header in headers})
        (self.folder / "everything.cpp").write_text("".join(f"#include <{header}>\n" for header in headers))
        (self.folder / "adapter_only.cpp").write_text(self.ADAPTER_ONLY)
        archives = " ".join(str(archive) for archive in prefix.rglob("*.a"))
        (self.folder / "CMakeLists.txt").write_text(self.PROJECT.format(archives=archives))
        self.execute("cmake", "-S", ".", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
        self.execute("cmake", "--build", "build", "--parallel", 2)
        link = self.execute("ninja", "-C", "build", "-t", "commands", "adapter_only").stdout
        self.assertIn("librnicsim_adapter.a", link)
        self.assertNotRegex(link, "ibverbs|rnicsim_(exec|qemu|verbs|bridges)")


class FullFetchContent(ProgramTest):
    def test_it_builds_from_a_git_url(self):
        if not (ROOT / ".git").exists():
            self.skipTest("there is no repository to fetch from")
        self.execute("git", "init", "--bare", "--initial-branch", "main", "rnicsim.git")
        self.execute("git", "-C", ROOT, "push", self.folder / "rnicsim.git", "HEAD:refs/heads/main")
        build_and_run_example(self, f"-DRNICSIM_GIT_URL=file://{self.folder}/rnicsim.git")
