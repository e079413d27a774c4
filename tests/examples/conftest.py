import shutil
import tempfile

import pytest

from tests.outside import ROOT


@pytest.fixture
def examples(tmp_path, monkeypatch):
    """A copy to work in, because some examples write files."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return shutil.copytree(ROOT / "examples", tmp_path / "examples")
