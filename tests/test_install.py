"""A checkout installs where its links are plain files, and its tests need no PyTorch."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = ("clustering", "flows", "storage")


def test_an_editable_install_needs_no_links(tmp_path):
    for name in FOLDERS:
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ROOT / "src", tmp_path / "src", ignore=shutil.ignore_patterns(*FOLDERS))
    for name in FOLDERS:
        (tmp_path / "src/swarmcluster" / name).write_text(f"../../{name}")
    code = "from swarmcluster.flows import job; print(job.__file__)"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "src")}  # as an editable install does
    found = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert Path(found.strip()) == tmp_path / "flows/job.py"


def test_the_readmes_test_command_installs_no_pytorch():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert 'pip install -e ".[test]"' in (ROOT / "README.md").read_text(encoding="utf-8")
    wanted = " ".join([*project["dependencies"], *project["optional-dependencies"]["test"]])
    assert not any(name in wanted for name in ("torch", "transformers", "embed"))
