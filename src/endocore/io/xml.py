"""XML from other tools, read without entities, outside references or unbounded growth."""

import zipfile
import zlib
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from endocore.errors import InputError

MAX_XML_BYTES = 512 << 20
MAX_XML_DEPTH = 32
MAX_XML_ELEMENTS = 2_000_000


def _check_size(size: int, path: Path) -> None:
    if size > MAX_XML_BYTES:
        raise InputError(f"{path}: larger than the limit of 512 MiB for XML. Export it in parts.")


def _parse(content: bytes, path: Path) -> Element:
    builder, depth, count = TreeBuilder(), 0, 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth, count
        depth, count = depth + 1, count + 1
        if depth > MAX_XML_DEPTH or count > MAX_XML_ELEMENTS:
            raise InputError(
                f"{path}: past the limits for XML ({MAX_XML_DEPTH} levels, "
                f"{MAX_XML_ELEMENTS:,} elements). Export it in parts."
            )
        builder.start(tag, attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    def refuse_doctype(*_: object) -> None:
        raise InputError(f"{path}: has a DOCTYPE, which can pull in other content. Remove it.")

    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = builder.data
    parser.StartDoctypeDeclHandler = refuse_doctype
    try:
        parser.Parse(content.lstrip(), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise InputError(f"{path}: not valid XML ({error}). Export it again.") from error
    return builder.close()


def read_xml(path: Path) -> Element:
    _check_size(path.stat().st_size, path)
    return _parse(path.read_bytes(), path)


def read_zipped_xml(path: Path, member: str) -> Element:
    """Read one member in memory. Nothing is unpacked."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open(member) as file:
            size = archive.getinfo(member).file_size
            _check_size(size, path)
            return _parse(file.read(size), path)
    except (zipfile.BadZipFile, zlib.error, KeyError, RuntimeError, EOFError) as error:
        raise InputError(f"{path}: holds no readable {member}. Export it again.") from error


def text_of(element: Element, path: str, default: str = "") -> str:
    return (element.findtext(path) or "").strip() or default
