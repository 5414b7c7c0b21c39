"""The MkDocs hook: it brings the generated pages up to date, and adds the changelog to the site."""

from generated import ROOT, links_from_docs, write_pages
from mkdocs.structure.files import File, Files


def on_pre_build(**_: object) -> None:
    write_pages()


def on_files(files: Files, config: object) -> Files:
    changelog = links_from_docs((ROOT / "CHANGELOG.md").read_text("utf-8"))
    files.append(File.generated(config, "changelog.md", content=changelog))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    return markdown.replace("](../CHANGELOG.md", "](changelog.md")
