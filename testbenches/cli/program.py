"""What the command-line tests share."""
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RNICSIM_BUILD", ROOT / "build"))
RNICSIM = os.environ.get("RNICSIM", str(BUILD / "bin" / "rnicsim"))
SCENARIOS = ROOT / "examples" / "scenarios"


class ProgramTest(unittest.TestCase):
    """Runs programs in a folder of the case's own."""

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="rnicsim-")))

    def execute(self, *command: object, status: int = 0, **options: Any) -> subprocess.CompletedProcess[str]:
        result = subprocess.run([str(word) for word in command], cwd=self.folder, capture_output=True, text=True,
                                **options)
        self.assertEqual(result.returncode, status, f"{command}\n{result.stdout[-3000:]}\n{result.stderr[-3000:]}")
        return result

    def rnicsim(self, *arguments: object, **options: Any) -> subprocess.CompletedProcess[str]:
        return self.execute(RNICSIM, *arguments, **options)

    def tables(self, *arguments: object, **options: Any) -> Any:
        return json.loads(self.rnicsim(*arguments, "--format", "json", **options).stdout)

    def write(self, name: str, text: str) -> str:
        (self.folder / name).write_text(text)
        return name
