"""The MkDocs hook: it brings the generated pages up to date, and adds the changelog to the site."""

from generated import ROOT, links_from_docs, write_pages
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

# A search should offer an option's meaning first, and Python's names after the guides.
SEARCH_WEIGHTS = {"reference/deep2.md": 2, "reference/ucmayo.md": 2, "reference/api.md": 0.5}


def on_pre_build(**_: object) -> None:
    write_pages()


def on_files(files: Files, config: object) -> Files:
    changelog = links_from_docs((ROOT / "CHANGELOG.md").read_text("utf-8"))
    files.append(File.generated(config, "changelog.md", content=changelog))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    page.meta["search"] = {"boost": SEARCH_WEIGHTS.get(page.file.src_uri, 1)}
    return markdown.replace("](../CHANGELOG.md", "](changelog.md")
