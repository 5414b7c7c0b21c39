"""Output folders, in which a command replaces only what it wrote itself."""

from collections.abc import Iterable
from pathlib import Path

from endocore.errors import InputError, some_of
from endocore.io.files import write_text


def claim_folder(out: str | Path, command: str, names: Iterable[str]) -> Path:
    """Refuse a folder where the report or `names` are the user's files, or another command's."""
    folder, mark = Path(out), Path(out, ".ucmayo")
    if mark.is_file() and mark.read_bytes() == command.encode():
        return folder
    if taken := [name for name in (*names, "report.html") if (folder / name).exists()]:
        raise InputError(
            f"{folder}: holds {some_of(taken)}, which `ucmayo {command}` did not write and would "
            "replace. Give --out another folder."
        )
    write_text(mark, command)
    return folder
