"""Write docs/reference from the source, and the README's table of studies into docs/index.md.

python scripts/manual/generated.py

These pages are committed, so that links to them work in a clone. `make docs` writes them too, and
a test fails while one is out of date.
"""

import re
from pathlib import Path

from command_pages import command_page
from config_page import config_page
from formats_page import formats_page
from python_page import python_page

ROOT = Path(__file__).parents[2]
STUDIES = re.compile(r"^## Which study do you run\?\n.*?(?=^## )", re.MULTILINE | re.DOTALL)
NOTICE = "<!-- Generated from the source by scripts/manual/generated.py. Do not edit. -->"


def links_from_docs(page: str) -> str:
    """A page of the repository's root, with its links as they must be inside docs/."""
    return page.replace("](docs/", "](")


def _home_page() -> str:
    (studies,) = STUDIES.findall((ROOT / "README.md").read_text("utf-8"))
    home = (ROOT / "docs/index.md").read_text("utf-8")
    return STUDIES.sub(lambda _: links_from_docs(studies), home)


def outdated_pages() -> dict[Path, str]:
    """Each page that differs from what the source now gives, with its new text."""
    reference = {
        "deep2": command_page("deep2"),
        "ucmayo": command_page("ucmayo"),
        "config": config_page(),
        "api": python_page(),
        "formats": formats_page(),
    }
    pages = {f"reference/{name}.md": f"{page}\n\n{NOTICE}\n" for name, page in reference.items()}
    pages["index.md"] = _home_page()
    return {
        path: page
        for name, page in pages.items()
        if not (path := ROOT / "docs" / name).exists() or path.read_text("utf-8") != page
    }


def write_pages() -> None:
    for path, page in outdated_pages().items():
        path.write_text(page, "utf-8", newline="\n")


if __name__ == "__main__":
    write_pages()
