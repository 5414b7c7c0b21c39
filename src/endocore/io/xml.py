"""XML from other tools, read without entities, outside references or unbounded growth."""

import zipfile
import zlib
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DTDForbidden, ElementTree

from endocore.errors import InputError

MAX_XML_BYTES = 512 << 20
MAX_XML_TAGS = 4_000_000


def _parse(file: IO[bytes], size: int, path: Path) -> Element:
    if size > MAX_XML_BYTES or (content := file.read(size)).count(b"<") > MAX_XML_TAGS:
        raise InputError(
            f"{path}: past the limits for XML (512 MiB, {MAX_XML_TAGS:,} tags). Export it in parts."
        )
    try:
        return ElementTree.fromstring(content.lstrip(), forbid_dtd=True)
    except DTDForbidden:
        raise InputError(f"{path}: has a DOCTYPE, which can pull in content. Remove it.") from None
    except (ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path}: not valid XML ({error}). Export it again.") from error


def read_xml(path: Path) -> Element:
    with path.open("rb") as file:
        return _parse(file, path.stat().st_size, path)


def read_zipped_xml(path: Path, member: str) -> Element:
    """Read one member in memory. Nothing is unpacked."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open(member) as file:
            return _parse(file, archive.getinfo(member).file_size, path)
    except (zipfile.BadZipFile, zlib.error, KeyError, RuntimeError, EOFError) as error:
        raise InputError(f"{path}: holds no readable {member}. Export it again.") from error


def text_of(element: Element, path: str, default: str = "") -> str:
    return (element.findtext(path) or "").strip() or default
