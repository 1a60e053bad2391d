"""The outside programs that the shipping tests drive."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def need(present: object, what: str) -> None:
    """Skip the test, except in CI, where nothing may be missing."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}: see .ci/run")


def program(name: str) -> str:
    """From the PATH, or from where .ci/run installs it."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    found = shutil.which(name, path=cache / "sojourn/tools/bin") or shutil.which(name)
    need(found, name)
    return found


def run(*command: object, check: bool = True, **options) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900, **options)
    assert not (check and result.returncode), f"{command} failed:\n{result.stdout}\n{result.stderr}"
    return result
