"""Fixtures that start `hybridopt gui` on a loopback port and drive it with Chromium."""

import csv
import os
import re
import shutil
import subprocess
import sys

import pytest
from selenium import webdriver
from selenium.common.exceptions import (
    ElementClickInterceptedException,
    NoSuchElementException,
    StaleElementReferenceException,
)
from selenium.webdriver.support.ui import Select, WebDriverWait

WAIT_TIMEOUT = 60  # seconds; the first job compiles numba kernels
# No input raises an unexpected exception on purpose, so the test server does for the seed 13.
SERVER_SCRIPT = """
from hybridopt.cli import main
from hybridopt.gui import samples

draw = samples.draw
samples.draw = lambda bounds, count, design, seed: 1 / 0 if seed == 13 else draw(bounds, count, design, seed)
main(["gui", "--port", "0"])
"""
CHROMIUM_FLAGS = (
    "headless=new",
    "disable-background-networking",
    "disable-dev-shm-usage",
    "disable-gpu",
    "disable-smooth-scrolling",
    "force-prefers-reduced-motion",
    "disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI,SpareRendererForSitePerProcess",
)
# Without a GPU, the busy indicators take much of Chromium's CPU time.
DISABLE_ANIMATIONS_SCRIPT = """
    const sheet = new CSSStyleSheet();
    sheet.replaceSync("*, ::before, ::after { animation: none !important; transition: none !important }");
    document.adoptedStyleSheets = [sheet];
"""
FIND_VISIBLE_SCRIPT = """
    const matches = document.evaluate(arguments[0], document, null, XPathResult.ORDERED_NODE_SNAPSHOT_TYPE);
    const elements = Array.from({length: matches.snapshotLength}, (_, index) => matches.snapshotItem(index));
    return elements.find((element) => element.checkVisibility());
"""


class Page:
    """The user's actions on the page. Elements are given by CSS selectors, and fields by their labels."""

    def __init__(self, driver, download_directory):
        self.driver, self.download_directory = driver, download_directory

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def wait_until(self, condition):
        ignored = [ElementClickInterceptedException, NoSuchElementException, StaleElementReferenceException]
        return WebDriverWait(self.driver, WAIT_TIMEOUT, 0.1, ignored).until(lambda _: condition())

    def find_visible(self, xpath):
        return self.wait_until(lambda: self.driver.execute_script(FIND_VISIBLE_SCRIPT, xpath))

    def find_field(self, label):
        return self.find_visible(f'id(//label[normalize-space() = "{label}"]/@for)')

    def click(self, text):
        """Click the visible button, link, checkbox or radio button with this text."""
        path = f'//*[self::button or self::a or self::label[input]][normalize-space() = "{text}"]'
        # A panel that is still expanding, or scrolling into view, intercepts the click.
        self.wait_until(lambda: self.find_visible(path).click() or True)

    def fill(self, label, text):
        """Replace the field's text in one input event, since Chromium renders a frame for each key."""
        self.driver.execute_script("arguments[0].focus(); arguments[0].select()", self.find_field(label))
        self.driver.execute_cdp_cmd("Input.insertText", {"text": text})
        self.driver.execute_script("document.activeElement.blur()")

    def select(self, label, text):
        self.wait_until(lambda: Select(self.find_field(label)).select_by_visible_text(text) or True)

    def upload(self, path):
        self.click("Sample")
        self.find("#upload").send_keys(str(path))

    def get_text(self, selector):
        """Return the rendered text. One script call is much faster than WebElement.text."""
        script = (
            "const e = document.querySelector(arguments[0]); return e?.checkVisibility() ? e.innerText : ''"
        )
        return self.driver.execute_script(script, selector)

    def wait_for_text(self, selector, pattern):
        return self.wait_until(lambda: re.search(pattern, self.get_text(selector)))

    def wait_for_image(self, selector, previous=None):
        def get_new_source():
            source = self.find(f"{selector} img").get_attribute("src")
            return source != previous and source

        return self.wait_until(get_new_source)

    def download(self, button_text="Download CSV"):
        """Click a download button, and return the file's name and rows."""
        self.click(button_text)
        path = self.wait_until(
            lambda: next(
                (path for path in self.download_directory.glob("*.csv") if path.stat().st_size), None
            )
        )
        rows = list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))
        path.unlink()
        return path.name, rows


@pytest.fixture(scope="module")
def server():
    with subprocess.Popen(
        [sys.executable, "-c", SERVER_SCRIPT], stdout=subprocess.PIPE, text=True
    ) as process:
        process.url = process.stdout.readline().split()[0]
        yield process
        process.terminate()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser_path, driver_path = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser_path and driver_path):
        pytest.skip("chromium and chromedriver are not on PATH")
    options, download_directory = webdriver.ChromeOptions(), tmp_path_factory.mktemp("downloads")
    options.binary_location = browser_path
    for flag in CHROMIUM_FLAGS:
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # Chromium's sandbox does not start as root
        options.add_argument("--no-sandbox")
    options.add_experimental_option("prefs", {"download.default_directory": str(download_directory)})
    with webdriver.Chrome(options, webdriver.ChromeService(driver_path)) as driver:
        driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": DISABLE_ANIMATIONS_SCRIPT})
        yield Page(driver, download_directory)


@pytest.fixture
def page(browser, server):
    """A new session that shows the default problem."""
    browser.driver.set_window_size(1400, 1100)
    browser.driver.get(server.url)
    browser.wait_for_text("#landscape_status", "Himmelblau")
    return browser
