"""Local paths as Windows has them, by Python's own modules for those."""

import ntpath
from pathlib import PureWindowsPath
from types import SimpleNamespace

import pytest

from swarmcluster.storage import files


@pytest.fixture(autouse=True)
def _on_windows(monkeypatch):
    monkeypatch.setattr(files, "os", SimpleNamespace(path=ntpath, fspath=str))
    monkeypatch.setattr(files, "Path", PureWindowsPath)


@pytest.mark.parametrize(
    ("given", "location"),
    [(r"C:\a\..\b/c.csv", "C:/b/c.csv"), (r"\\host\share\c.csv", "//host/share/c.csv")],
)
def test_a_location_has_forward_slashes(given, location):
    assert files.absolute(given) == files.resolved(given) == location


def test_the_search_for_a_folder_ends_at_a_missing_drive():
    assert files.missing_folders("Q:/a/b") == ["Q:/a/b", "Q:/a", "Q:/"]
    assert files.nearest_existing("Q:/a/b") == "Q:/"
