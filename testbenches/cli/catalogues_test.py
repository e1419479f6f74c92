"""The commands that list what comes with the program, and what shells complete."""
import os
import re
import shlex
import shutil
import tomllib

from manual import Step, follow, with_programs
from program import BUILD, RNICSIM, ROOT, ProgramTest

EXAMPLES = ROOT / "examples"
COMPLETIONS = ROOT / "sc_main/cli/completions"


class ExampleList(ProgramTest):
    def test_each_folder_is_listed_and_copied_whole(self):
        names = [row["example"] for row in self.tables("examples")["results"]]
        self.assertCountEqual(names, [folder.name for folder in EXAMPLES.iterdir() if folder.is_dir()])
        for name in names:
            self.rnicsim("examples", name)
            for file in (EXAMPLES / name).iterdir():
                copy = self.folder / name / file.name
                self.assertTrue(file.is_dir() or (not copy.is_symlink() and copy.read_bytes() == file.read_bytes()))

    def test_the_command_that_is_suggested_runs_or_names_a_target_of_the_example(self):
        for row in self.tables("examples")["results"]:
            name = row["example"]
            command = self.rnicsim("examples", name, f"my {name}/deep").stdout.splitlines()[-1].strip()
            folder = self.folder / f"my {name}/deep"
            for program in re.findall(r"&& build/(\S+)", command):
                self.assertIn(program, (folder / "CMakeLists.txt").read_text())
            for script in re.findall(r"-- sh (\S+)", command):
                self.assertTrue((folder / script).exists(), script)
            if command.startswith(("rnicsim run", "rnicsim sweep")):
                self.assertEqual(follow([Step(command)], folder, with_programs(BUILD / "bin")), [])

    def test_a_copy_needs_no_file_beside_it(self):
        for file in EXAMPLES.glob("*/*.toml"):
            self.assertNotIn("../", file.read_text(), file)

    def test_no_file_is_replaced(self):
        self.rnicsim("examples", "testbench", ".")
        (self.folder / "CMakeLists.txt").unlink()
        self.write("write_under_loss.cpp", "mine")
        self.assertIn("nothing was copied", self.rnicsim("examples", "testbench", ".", status=2).stderr)
        self.assertEqual({file.name: file.read_text() for file in self.folder.iterdir()},
                         {"write_under_loss.cpp": "mine"})

    def test_mistakes_are_named(self):
        self.write("file", "")
        for arguments, cause in ((["../models"], "testbench"), (["rtl", "file"], "cannot make the folder 'file'"),
                                 (["rtl", "--format", "csv"], "--format is for the list")):
            self.assertIn(cause, self.rnicsim("examples", *arguments, status=2).stderr)
        self.assertEqual(os.listdir(self.folder), ["file"])


class PresetList(ProgramTest):
    def test_each_is_listed_with_its_basis_and_printed_as_it_is(self):
        rows = {row["preset"]: row for row in self.tables("presets")["results"]}
        files = list((ROOT / "sc_main/scenario/presets").glob("*.toml"))
        self.assertCountEqual(rows, [file.stem for file in files])
        for file in files:
            self.assertEqual(self.rnicsim("presets", file.stem).stdout, file.read_text())
            self.assertEqual(rows[file.stem]["description"], tomllib.loads(file.read_text())["description"])
        self.assertEqual([rows[name]["basis"] for name in ("cx5-100g-roce", "400g", "lossy")],
                         ["measured", "assumed", "partial"])

    def test_mistakes_are_named(self):
        self.assertIn("did you mean 'cx5-100g-roce'", self.rnicsim("presets", "cx5", status=2).stderr)
        self.assertIn("--format is for the list", self.rnicsim("presets", "lossy", "--format=json", status=2).stderr)


class Commit(ProgramTest):
    def commit_of(self, source):
        self.execute("cmake", f"-DSOURCE={source}", "-DOUTPUT=out.cpp", "-P", source / "cmake/source_commit.cmake")
        return re.search(r'return "(.*)"', (self.folder / "out.cpp").read_text())[1]

    def test_it_is_that_of_a_clone_or_an_archive_and_never_that_of_an_enclosing_project(self):
        clone = self.folder / "clone"
        for folder in clone, clone / "copy":
            (folder / "cmake").mkdir(parents=True)
            shutil.copy(ROOT / "cmake/source_commit.cmake", folder / "cmake")
        shutil.copy(ROOT / ".gitattributes", clone)
        git = "git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.org"
        for arguments in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "First"]:
            self.execute(*git, *arguments)
        head = self.execute(*git, "rev-parse", "--short", "HEAD").stdout.strip()
        self.assertEqual((self.commit_of(clone), self.commit_of(clone / "copy")), (head, "unknown"))
        self.execute(*git, "archive", "--prefix=archive/", "-o", "../archive.tar", "HEAD")
        self.execute("tar", "-xf", "archive.tar")
        self.assertEqual(self.commit_of(self.folder / "archive"), head)
        (clone / "copy/cmake/source_commit.cmake").unlink()
        self.assertEqual(self.commit_of(clone), f"{head}, modified")


class GuestPackages(ProgramTest):
    def test_vm_names_all_that_are_missing_at_once(self):
        for name in "dirname", "mkdir", "realpath", "sed", "cut":
            (self.folder / name).symlink_to(shutil.which(name))
        errors = self.rnicsim("vm", "--", "true", status=1,
                              env={"PATH": str(self.folder), "HOME": str(self.folder)}).stderr
        named = re.search(r"sudo apt install (.*)", errors)[1].split()
        self.assertLessEqual({"qemu-system-x86", "busybox-static", "linux-headers-amd64", "linux-source", "make",
                              "xz-utils"}, set(named))


class Completion(ProgramTest):
    def test_each_kind_of_word(self):
        for line, words in {"pe": "perf", "--v": "--version", "perf read": "read_lat read_bw",
                            "perf -s 64 --preset lossy -a atomic_b": "atomic_bw", "perf --pre": "--preset",
                            "run --preset cx5": "cx5-100g-roce", "run --set pcie.lan": "pcie.lanes=",
                            "run --format=j": "--format=json", "perf -c U": "UC UD", "exec --fatal lkey-p": "lkey-pd",
                            "examples te": "testbench", "run --interface ml": "mlx5", "run ''": "", "run --vcd ''": "",
                            "exec -- ls --fo": "", "nothing --fo": "", "perf write_bw w": ""}.items():
            with self.subTest(line):
                self.assertEqual(self.rnicsim("complete", "--", *shlex.split(line)).stdout.split(), words.split())

    def test_bash_replaces_only_what_follows_an_equals_sign(self):
        script = f""". /usr/share/bash-completion/bash_completion; . {COMPLETIONS}/rnicsim.bash
            COMP_LINE="rnicsim run --format=j" COMP_POINT=22 COMP_WORDS=(rnicsim run --format = j) COMP_CWORD=4
            _rnicsim {RNICSIM}; echo "${{COMPREPLY[@]}}"
            """
        self.assertEqual(self.execute("bash", "-c", script).stdout, "json\n")


class FullCompletion(ProgramTest):
    """In the shells themselves, through a terminal."""

    def test_a_tab_completes_values_and_files(self):
        self.write("unique.toml", "")
        (self.folder / "_rnicsim").symlink_to(COMPLETIONS / "rnicsim.zsh")
        shells = {"bash --norc": f". /usr/share/bash-completion/bash_completion; . {COMPLETIONS}/rnicsim.bash",
                  "zsh -f": "fpath+=$PWD; autoload compinit; compinit -u -D",
                  "fish --no-config": f"source {COMPLETIONS}/rnicsim.fish"}
        for shell, loads in shells.items():
            with self.subTest(shell):
                # Ctrl-A goes to the start of the line, which is then echoed and not run.
                typed = (f"{loads}\nrnicsim run uni\t--set pcie.lan\t8 --format=j\t--preset cx5\t--preset=uni\t"
                         "\x01echo >line \nexit\n")
                self.execute("script", "-qec", shell, "/dev/null", input=typed, timeout=60,
                             env={**with_programs(BUILD / "bin"), "TERM": "xterm", "HOME": str(self.folder)})
                self.assertEqual((self.folder / "line").read_text(),
                                 "rnicsim run unique.toml --set pcie.lanes=8 --format=json --preset cx5-100g-roce "
                                 "--preset=unique.toml\n")
                (self.folder / "line").unlink()
