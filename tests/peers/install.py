"""Installs a peer into an environment of its own: `python tests/peers/install.py NAME`."""

import subprocess
import sys
from pathlib import Path

from magnon_verl.core.native import Tool

ROOT = Path(__file__).resolve().parents[2]
# nemo-gym needs a newer Python than this project runs on.
NEW_PYTHON = Tool("python-3.13", ("python=3.13.16=hf47f18c_102_cp313",), ("python3",))
OURS = [f"--editable=packages/verl-{name}" for name in ("core[serve]", "envs", "volterra")]
PEERS = {"verifiers": ["verifiers==0.4.0", "psutil", *OURS], "nemo-gym": ["nemo-gym==0.7.0"]}

if __name__ == "__main__":
    name = sys.argv[1]
    folder = ROOT / ".nox" / name
    python = NEW_PYTHON.path("python3") if name == "nemo-gym" else sys.executable
    subprocess.run(["uv", "venv", "-q", "--allow-existing", "--python", python, folder], check=True)
    install = ["uv", "pip", "install", "-q", "--no-compile-bytecode", "--python", folder]
    subprocess.run([*install, *PEERS[name]], check=True, cwd=ROOT)
