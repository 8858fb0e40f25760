"""The reading of an agent CLI's own settings files, which its provider then interprets."""

import json
import os
from collections.abc import Mapping
from pathlib import Path, PurePath

from okstra.providers.base import Provider
from okstra.providers.settings import SettingsFile

_MAX_BYTES = 8 * 2**20


def user_settings(provider: Provider, env: Mapping[str, str]) -> tuple[SettingsFile, ...]:
    paths = provider.user_files(PurePath(env.get("HOME") or Path.home()), env)
    return tuple(filter(None, (read_settings(Path(path), path.parent) for path in paths)))


def read_settings(path: Path, folder: PurePath) -> SettingsFile | None:
    """Read a settings file, or return None unless it is a regular file.

    A `.env` may be a folder, and a link may lead to a device.
    """
    if not os.path.isfile(path):
        return None
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        return SettingsFile(path, "", folder, read_error=error.strerror)
    error_text = f"it is over {_MAX_BYTES // 2**20} MiB" if len(data) > _MAX_BYTES else None
    return SettingsFile(path, decode_settings(data), folder, read_error=error_text)


def decode_settings(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), errors="replace")
