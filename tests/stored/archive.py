"""Packing a scratch project and its home into one file, and unpacking them in another folder."""

import io
import json
import re
import tarfile
from hashlib import sha256

NEUTRAL_FOLDER = "/tmp/sample"
"""Stands in an archive for the folder that holds the project and its home."""


def pack(folder, archive):
    entries = {}
    for path in sorted([*folder.glob("project/**/*"), *folder.glob("home/**/*")]):
        content = None if path.is_dir() else path.read_bytes()
        entries[str(path.relative_to(folder))] = path.stat().st_mode & 0o777, content
    with tarfile.open(archive, "w:xz") as tar:
        for name, (mode, content) in _moved(entries, str(folder), NEUTRAL_FOLDER).items():
            member = tarfile.TarInfo(name)
            member.type = tarfile.DIRTYPE if content is None else tarfile.REGTYPE
            member.mode, member.size = mode, len(content or b"")
            tar.addfile(member, io.BytesIO(content or b""))


def unpack(archive, folder):
    for name, (mode, content) in _moved(read(archive), NEUTRAL_FOLDER, str(folder)).items():
        path = folder / name
        if content is None:
            path.mkdir(parents=True, exist_ok=True)
        else:
            path.write_bytes(content)
        path.chmod(mode)


def read(archive):
    """Each entry's mode and content, by name. A folder's content is None."""
    with tarfile.open(archive) as tar:
        return {
            member.name: (member.mode, tar.extractfile(member).read() if member.isfile() else None)
            for member in tar
        }


def expectations_of(archive):
    """The file that says what the release itself did with the archive."""
    return archive.with_name(archive.name.replace(".tar.xz", ".json"))


def _moved(entries, old_folder, new_folder):
    """The entries as okstra would have written them in the new folder.

    A prompt or an analyser's answer names the folder, so its digest changes with it. So does the
    digest of the step that reads such an answer, whose input is the answer's digest.
    """
    old, new = old_folder.encode(), new_folder.encode()
    changes = {old: new}
    for _, content in entries.values():
        if content and old in content:
            changes |= zip(_digests(content), _digests(content.replace(old, new)), strict=True)
    pattern = re.compile(re.escape(old) + rb"|[0-9a-f]{64}")

    def moved(content):
        return content and pattern.sub(lambda found: changes.get(found[0], found[0]), content)

    return {
        moved(name.encode()).decode(): (mode, moved(content))
        for name, (mode, content) in entries.items()
    }


def _digests(content):
    of_file = sha256(content).hexdigest()
    of_step = sha256(json.dumps(of_file).encode()).hexdigest()
    return of_file.encode(), of_step.encode()
