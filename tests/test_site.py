"""The manual's generated pages and its links in a clone. `make docs` checks the built site's."""

import re
import shutil
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest
from support.browser import chromium

ROOT = Path(__file__).parents[1]


@pytest.fixture
def generator(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts/manual")
    return import_module


def test_every_config_key_has_its_type_default_and_meaning(generator):
    page = generator("config_page").config_page()
    assert "| `lr` | number | `0.001` | The learning rate. |" in page
    rows = [line.split(" | ") for line in page.splitlines() if line.startswith("| `")]
    assert len(rows) > 120
    assert [row for row in rows if not row[3].endswith(". |")] == []


@pytest.mark.parametrize("tool", ["deep2", "ucmayo"])
def test_every_option_has_a_meaning(generator, tool):
    page = generator("command_pages").command_page(tool)
    assert "\n`--resume`: " in page
    assert re.findall(r"^`([^`]*)`: *(?:$|Required|Default)", page, re.MULTILINE) == []


def test_the_committed_pages_are_up_to_date(generator):
    outdated = [page.name for page in generator("generated").outdated_pages()]
    assert outdated == [], "run `make docs`, and commit what it changes"


def test_the_hand_written_pages_stay_short():
    assert sum(len(page.read_text("utf-8").split()) for page in ROOT.glob("docs/*.md")) < 27_000


@cache
def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


@cache
def anchors(page):
    """Those that GitHub makes of the page's headings, and those that the page states."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    made = {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
    return made | set(re.findall(r'<a id="(.*?)">', prose(page)))


def test_every_link_works_in_a_clone():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
    links = [
        (page, page.parent / file if file else page, anchor)
        for page in pages
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    ]
    assert len(links) > 300
    dead = [
        f"{page.name}: {target.name}#{anchor}"
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert dead == []


@pytest.mark.slow
def test_the_search_finds_an_option_from_disk(tmp_path):
    from mkdocs.commands.build import build
    from mkdocs.config import load_config

    docs, site = tmp_path / "docs", tmp_path / "site"
    shutil.copytree(ROOT / "docs/javascripts", docs / "javascripts")
    (docs / "index.md").write_text("# Other\n\nThe max number of alarms.")
    (docs / "option.md").write_text("# Option\n\nGive `--max-alarms 2`.")
    places = {"docs_dir": str(docs), "site_dir": str(site), "nav": ["index.md", "option.md"]}
    build(load_config(str(ROOT / "mkdocs.yml"), hooks=[], **places))
    with chromium(tmp_path) as browser:
        browser.implicitly_wait(60)
        browser.get((site / "index.html").as_uri() + "?q=--max-alarms")
        found = browser.find_elements("css selector", ".md-search-result mark")
        assert [mark.get_attribute("textContent") for mark in found] == ["--max-alarms"]
