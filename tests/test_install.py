"""A checkout works where its links are plain files, as from a zip download or on Windows."""

import os
import shutil
import subprocess
import sys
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
