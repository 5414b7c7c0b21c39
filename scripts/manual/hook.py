"""The MkDocs hook that adds the generated pages. They exist only in the built site."""

from pathlib import Path

from command_pages import command_page
from config_page import config_page
from formats_page import formats_page
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from python_page import python_page

CHANGELOG = Path(__file__).parents[2] / "CHANGELOG.md"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = {
        "reference/deep2.md": command_page("deep2"),
        "reference/ucmayo.md": command_page("ucmayo"),
        "reference/config.md": config_page(),
        "reference/api.md": python_page(),
        "reference/formats.md": formats_page(),
        "changelog.md": CHANGELOG.read_text("utf-8").replace("](docs/", "]("),
    }
    for path, content in pages.items():
        files.append(File.generated(config, path, content=content))
    return files
