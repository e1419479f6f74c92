"""Follows a page of the manual as its reader would.

Each line of an `sh` block is a command. A `console` block has commands after "$ ", each followed by what it prints, in
which "..." stands for any text; `$ echo $?` gives the status of the command before it. A block that follows the words
"as `NAME`:" is saved under that name.
"""
import os
import re
import shlex
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Mapping, Sequence


@dataclass
class Step:
    command: str
    output: list[str] = field(default_factory=list)
    status: int = 0


def steps_of(page: Path) -> list[Step]:
    steps: list[Step] = []
    for name, language, text in re.findall(r"(?:as\s`(\S+)`:\n\n)?^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S):
        if name:
            steps.append(Step(f"printf %s {shlex.quote(text)} >{name}"))
        elif language == "sh":
            steps += map(Step, text.replace("\\\n", "").splitlines())
        elif language == "console":
            for part in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.M)[1:]:
                command, *output = part.splitlines()
                if command == "echo $?":
                    steps[-1].status = int(output[0])
                else:
                    steps.append(Step(command, output))
    return steps


def shows(expected: list[str], printed: str) -> bool:
    """The widths of columns and blank lines do not count."""
    def lines(given: list[str]) -> list[str]:
        return [" ".join(line.split()) for line in given if line.strip()]
    pattern = "".join(r"(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"
                      for line in lines(expected))
    return re.fullmatch(pattern, "".join(line + "\n" for line in lines(printed.splitlines()))) is not None


def follow(steps: list[Step], folder: Path, environment: Mapping[str, str] = os.environ,
           shell: Sequence[str] = ("bash",)) -> list[str]:
    """Runs the steps in one shell, and returns what went otherwise than the page says."""
    mark = "\n--- status "
    script = "".join(f"{{ {step.command}\n}} </dev/null 2>&1; printf '{mark}%d\\n' $?\n" for step in steps)
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        subprocess.run(shell, input=script, stdout=log, text=True, cwd=folder, env=environment)
        log.seek(0)
        outcomes = re.findall(rf"(.*?){mark}(\d+)\n", log.read(), re.S)
    faults = [f"{step.command}\nended with status {status}, and printed:\n{printed[-3000:]}"
              for step, (printed, status) in zip(steps, outcomes)
              if int(status) != step.status or (step.output and not shows(step.output, printed))]
    return faults + [f"{step.command}\nwas never finished" for step in steps[len(outcomes):]]


def with_programs(*folders: Path) -> dict[str, str]:
    """An environment that finds the programs in `folders`, and has a GTKWave that loads its files and ends."""
    return {**os.environ, "PATH": os.pathsep.join([*map(str, folders), os.environ["PATH"]]),
            "BASH_FUNC_gtkwave%%": '() { test -s "$1" && xvfb-run --auto-servernum gtkwave --exit "$@"; }'}
