"""Marks for tests that need something which Windows, or Wine, lacks."""

import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

IS_WINDOWS = sys.platform == "win32"


def _can_link():
    with tempfile.TemporaryDirectory() as folder, suppress(OSError):
        Path(folder, "link").symlink_to("target")
        return Path(folder, "link").is_symlink()
    return False


needs_links = pytest.mark.skipif(not _can_link(), reason="symbolic links take a privilege on Windows; Wine has none")
needs_fifos = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="only POSIX has pipes in its folders")
needs_posix_shell = pytest.mark.skipif(IS_WINDOWS, reason="only a POSIX shell can close a stream or name /dev/full")
