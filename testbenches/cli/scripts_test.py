"""The manual's commands, in a tree that has never been built."""
import os
import re
import shutil

from program import ROOT, ProgramTest

# Stands in for the compiler and the linker: it makes the files that they would, empty.
STUB = """#!/bin/sh
while [ $# -gt 0 ]; do
    case $1 in -o | -MF) : >"$2" ;; esac
    shift
done
"""


class FreshClone(ProgramTest):
    def test_scripts_build_makes_all_that_cmake_installs(self):
        shutil.copytree(ROOT, self.folder / "clone", ignore=lambda folder, names: [
            name for name in names if folder == str(ROOT) and re.fullmatch(r"build.*|\..*", name)])
        stub = self.folder / self.write("stub", STUB)
        stub.chmod(0o755)
        self.write("stubs.cmake", "".join(f"set(CMAKE_{language}_{tool}_LAUNCHER {stub})\n"
                                          for language in ("C", "CXX") for tool in ("COMPILER", "LINKER")))
        self.execute("clone/scripts/build", f"-DCMAKE_PROJECT_rnicsim_INCLUDE={self.folder}/stubs.cmake",
                     env={name: value for name, value in os.environ.items() if not name.endswith("_LAUNCHER")})
        self.execute("cmake", "--install", "clone/build", "--prefix", "installed")
        self.assertTrue(list(self.folder.glob("installed/lib*/**/librnicsim_kit.a")))
