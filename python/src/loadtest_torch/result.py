"""A finished recording, and the calls to loadtest that turn it into reports."""

import json
import os
import shutil
import subprocess
import tempfile
import weakref
from pathlib import Path
from typing import Any

FilePath = str | os.PathLike[str]


class ProfileError(RuntimeError):
    """A profile could not be recorded or reported. The message says what to do."""


def find_loadtest() -> str:
    named = os.environ.get("LOADTEST_BIN")
    if path := shutil.which(named or "loadtest"):
        return path
    if named:
        raise ProfileError(f"LOADTEST_BIN is {named!r}, which is not a program; set it to the path of loadtest")
    raise ProfileError("the loadtest program makes the reports and is not on PATH; install it, or set LOADTEST_BIN")


class Profile:
    """What profile() recorded. It can be read once the with block has ended."""

    def __init__(self) -> None:
        folder = tempfile.mkdtemp(prefix="loadtest-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.path = Path(folder, "recording.json")

    def report(self, top: int = 10) -> str:
        """The report as text, with its warnings and the top modules of each phase; 0 for all."""
        done = self._run("--top", str(top))
        return done.stderr + done.stdout

    def to_dict(self) -> dict[str, Any]:
        """The document that loadtest profile --json prints."""
        document: dict[str, Any] = json.loads(self._run("--json").stdout)
        return document

    def save_html(self, path: FilePath = "profile.html") -> Path:
        """Write the offline page."""
        self._run("--html", os.fspath(path))
        return Path(path)

    def save(self, path: FilePath) -> Path:
        """Write the recording, for loadtest profile --trace. This alone needs no loadtest."""
        return Path(shutil.copyfile(self._finished(), path))

    def _finished(self) -> Path:
        if not self.path.exists():
            raise ProfileError("the recording is not finished; read the profile after the with block has ended")
        return self.path

    def _run(self, *flags: str) -> subprocess.CompletedProcess[str]:
        command = [find_loadtest(), "profile", "--quiet", "--trace", str(self._finished()), *flags]
        done = subprocess.run(command, capture_output=True, encoding="utf-8")
        if done.returncode != 0:
            raise ProfileError(done.stderr.strip().removeprefix("loadtest: "))
        return done
