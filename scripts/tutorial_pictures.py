"""Follow both tutorials, and photograph reports for them and the README. Needs Chromium.

PYTHONPATH=tests python scripts/tutorial_pictures.py
"""

from base64 import b64decode
from contextlib import chdir
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from PIL import Image
from selenium.webdriver.chromium.webdriver import ChromiumDriver
from selenium.webdriver.support.wait import WebDriverWait
from support.browser import chromium
from support.tutorials import DOCS, follow

import deep2

WIDTH, TALLER_THAN_ANY_REPORT = 1000, 12_000
ABOVE, BELOW = 8, 6


def photograph(browser: ChromiumDriver, name: str, first: str, last: str) -> None:
    """The page from the top of one element to the bottom of others, given by XPaths."""
    decoding = "[...document.images].map(one => (one.loading = 'eager', one.decode()))"
    browser.execute_script(f"return Promise.allSettled({decoding})")
    top = browser.find_element("xpath", first).rect["y"] - ABOVE
    ends = [element.rect for element in browser.find_elements("xpath", last)]
    height = max(end["y"] + end["height"] for end in ends) + BELOW - top
    clip = {"x": 0, "y": top, "width": WIDTH, "height": height, "scale": 0.9}
    shot = browser.execute_cdp_cmd("Page.captureScreenshot", {"clip": clip})
    picture = Image.open(BytesIO(b64decode(shot["data"]))).convert("RGB")
    picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=3).save(
        DOCS / "images" / f"{name}.png", optimize=True
    )


def show_best_finding(browser: ChromiumDriver, folder: Path) -> None:
    """Open a video's report at its best finding, whichever that is with today's starter."""
    browser.get((folder / "report.html").as_uri())
    best = pd.read_csv(folder / "findings.csv")["score"].idxmax()
    browser.find_elements("class name", "finding")[best].click()
    wait_for_frame(browser)


def wait_for_frame(browser: ChromiumDriver) -> None:
    shown = "return !player.seeking && player.readyState > 1"
    WebDriverWait(browser, 60).until(lambda _: browser.execute_script(shown))


def tutorial_pictures(browser: ChromiumDriver, folder: Path) -> None:
    show_best_finding(browser, folder / "found/videos/test-002")
    photograph(browser, "deep2-detect", "//video", "//*[@id='timeline']")

    browser.get((folder / "results/report.html").as_uri())
    alarm = "//h2[starts-with(., 'False alarms:')]/following::figure[1]"
    photograph(browser, "deep2-failures", "//h2[starts-with(., 'Missed polyps:')]", alarm)


def readme_pictures(browser: ChromiumDriver, folder: Path) -> None:
    show_best_finding(browser, folder / "larger-found/videos/test-001")
    browser.find_element("id", "confirm").click()
    show_best_finding(browser, folder / "larger-found/videos/test-001")
    ends = "//*[@id='timeline']/following::p[2] | //*[@id='findings']/following::p[1]"
    photograph(browser, "readme-deep2", "//video", ends)

    browser.get((folder / "scores/videos/T002-w0/report.html").as_uri())
    relied_on = "(//*[contains(@class, 'gallery')]/figure)[1]"
    browser.find_element("xpath", relied_on).click()
    browser.find_element("id", "enlarge").click()  # A click on a frame enlarges it; undo that.
    photograph(browser, "readme-ucmayo", "//h1", "//*[@id='player']")
    photograph(browser, "ucmayo-score", "//h1", relied_on)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary, chdir(temporary):
        follow("tutorial-deep2.md")
        follow("tutorial-ucmayo.md")
        deep2.make_phantom("larger", {"test": 2}, seconds=20, size=(640, 512))
        deep2.detect("larger/videos", "larger-found")
        with chromium(Path(temporary)) as browser:
            browser.set_window_size(WIDTH, TALLER_THAN_ANY_REPORT)
            tutorial_pictures(browser, Path(temporary))
            readme_pictures(browser, Path(temporary))
