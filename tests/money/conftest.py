import shutil

import httpx2
import pytest

from support import tools


@pytest.fixture
def project(project):
    shutil.copy(tools.__file__, project.folder / "kit.py")
    return project


@pytest.fixture
def batching(model):
    """Sets how the stand-in treats Message Batches."""
    return lambda **how: httpx2.put(f"{model.url}/_batching", json=how).raise_for_status()
