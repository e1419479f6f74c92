"""The manual against the product. testbenches/guests follows the pages that boot a guest, and bare_root_test.py the
commands that set a machine up."""
import os
import re
import shutil
from collections import Counter

from manual import Step, follow, steps_of, with_programs
from package_test import install
from program import BUILD, RNICSIM, ROOT, ProgramTest


def prose_of(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)


def anchors_of(page):
    """As GitHub makes them."""
    seen = Counter(re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
                   for title in re.findall(r"^#+ (.*)", prose_of(page), re.M))
    return {name + (f"-{n}" if n else "") for name, count in seen.items() for n in range(count)}


def links_of(page):
    """Each as the file and the anchor that it names."""
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page))):
        if not re.match(r"https?:", link):
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def pages_in(root):
    return [*root.glob("*.md"), *(root / "docs").rglob("*.md")]


def broken_links(root):
    return [f"{page}: {target}#{anchor}" for page in pages_in(root) for target, anchor in links_of(page)
            if not target.exists() or (anchor and anchor not in anchors_of(target))]


class ManualLinks(ProgramTest):
    def test_each_link_leads_to_a_file_and_a_heading(self):
        self.assertEqual(broken_links(ROOT), [])

    def test_so_it_does_in_an_installation(self):
        installed = install(self) / "share/doc/rnicsim"
        self.assertEqual(len(pages_in(installed)), len(pages_in(ROOT)))
        self.assertEqual(broken_links(installed), [])

    def test_a_broken_one_is_found(self):
        self.write("a.md", "# The `--set` option\n[1](#the---set-option) [2](#gone) [3](gone.md)")
        self.assertEqual(len(broken_links(self.folder)), 2)

    def test_the_index_leads_to_each_page(self):
        index = ROOT / "docs/README.md"
        self.assertEqual(set((ROOT / "docs").rglob("*.md")) - {target for target, _ in links_of(index)}, {index})

    def test_the_excerpts_for_contributors_are_in_the_source(self):
        source = "".join(file.read_text() for top in ("firmware", "models", "sc_main")
                         for file in (ROOT / top).rglob("*.cpp"))
        excerpts = re.findall(r"```cpp\n +(.*)\n +```", (ROOT / "CONTRIBUTING.md").read_text())
        self.assertGreater(len(excerpts), 3)
        self.assertEqual([excerpt for excerpt in excerpts if excerpt not in source], [])

    def test_each_file_that_a_page_or_a_comment_names_exists(self):
        folders = "cmake|docs|examples|firmware|models|sc_main|scripts|testbenches|tlm|waves"
        named = {path for page in pages_in(ROOT) if page.name != "CHANGELOG.md"
                 for path in re.findall(rf"`((?:{folders})/[a-z0-9_./-]*|[a-z_/]+/CMakeLists.txt)[` ]", prose_of(page))}
        for top in "firmware", "models", "sc_main", "tlm":
            for source in (ROOT / top).rglob("*pp"):
                named |= set(re.findall(r"docs/[\w/-]+\.md", source.read_text()))
        self.assertGreater(len(named), 50)
        self.assertEqual([path for path in named if not (ROOT / path).exists()], [])


class ManualTables(ProgramTest):
    def test_they_are_what_the_program_lists(self):
        self.execute(ROOT / "scripts/update-manual", "--check", env={**os.environ, "RNICSIM": RNICSIM})


class ManualCommands(ProgramTest):
    def assert_holds(self, steps, programs=BUILD / "bin"):
        self.assertGreater(len(steps), 3)
        faults = follow(steps, self.folder, with_programs(programs))
        self.assertEqual(len(faults), 0, "\n".join(faults))

    def test_the_readme(self):
        if not shutil.which("ibv_devinfo"):
            self.skipTest("ibverbs-utils is not installed")
        self.assert_holds([step for step in steps_of(ROOT / "README.md")
                           if not step.command.startswith(("scripts/", "sudo ", "rnicsim vm "))])

    def test_the_bottleneck_walkthrough(self):
        self.assert_holds(steps_of(ROOT / "docs/performance/walkthrough.md"))

    def test_the_testbench_walkthrough(self):
        self.assert_holds(steps_of(ROOT / "docs/verification/walkthrough.md"), install(self) / "bin")

    def test_other_output_or_another_status_is_found(self):
        steps = [Step("echo 1 2; echo 3", ["1 ...", "..."]), Step("echo 1", ["2"]), Step("echo 1; echo 2", ["1"]),
                 Step("false"), Step("false", status=1), Step("exit"), Step("true")]
        self.assertEqual([fault.split("\n")[0] for fault in follow(steps, self.folder)],
                         ["echo 1", "echo 1; echo 2", "false", "exit", "true"])
