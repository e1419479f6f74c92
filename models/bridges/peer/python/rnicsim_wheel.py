"""pip's build backend (PEP 517): the package, with the library compiled into it. It needs no Python package itself, so
the install works without a network."""
from __future__ import annotations

import base64
import hashlib
import os
import re
import subprocess
import sysconfig
import tempfile
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[3]
VERSION = re.findall(r"project\(rnicsim VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]
METADATA = f"""Metadata-Version: 2.1
Name: rnicsim
Version: {VERSION}
Summary: A golden RoCEv2 peer and conformance suite for RTL, with a cocotb driver
License: Apache-2.0
Requires-Python: >=3.9
Provides-Extra: cocotb
Requires-Dist: cocotb>=2.0; extra == "cocotb"
"""


def compile_library() -> bytes:
    with tempfile.TemporaryDirectory() as build:
        if subprocess.run(["cmake", "-S", ROOT, "-B", build, "-G", "Ninja", "-DRNICSIM_PEER_ONLY=ON"]).returncode != 0:
            raise SystemExit("rnicsim needs the packages of scripts/packages/build.txt; scripts/setup installs them")
        subprocess.run(["cmake", "--build", build, "--parallel", str(os.cpu_count())], check=True)
        return (Path(build) / "lib/python3/dist-packages/rnicsim/librnicsim_peer.so").read_bytes()


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    tag = "py3-none-" + re.sub(r"\W", "_", sysconfig.get_platform())
    info = f"rnicsim-{VERSION}.dist-info"
    files = {f"rnicsim/{file.name}": file.read_bytes() for file in sorted((HERE / "rnicsim").glob("*.*"))}
    files["rnicsim/librnicsim_peer.so"] = compile_library()
    files[f"{info}/LICENSE"] = (ROOT / "LICENSE").read_bytes()
    files[f"{info}/METADATA"] = METADATA.encode()
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: rnicsim\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    name = f"rnicsim-{VERSION}-{tag}.whl"
    with zipfile.ZipFile(Path(wheel_directory) / name, "w", zipfile.ZIP_DEFLATED) as wheel:
        record = ""
        for path, content in files.items():
            wheel.writestr(path, content)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
            record += f"{path},sha256={digest},{len(content)}\n"
        wheel.writestr(f"{info}/RECORD", f"{record}{info}/RECORD,,\n")
    return name
