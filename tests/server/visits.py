"""A visit in Chromium. With SCREENSHOTS set to a folder, each inspected page is saved there."""

import os

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

PHONE, DESKTOP = {"width": 360, "height": 740}, {"width": 1200, "height": 800}
expect.set_options(timeout=15_000)


class Visit:
    def __init__(self, browser, url, *others, **options):
        """A request to any site but `url` and `others` is a fault."""
        self.page = browser.new_context(base_url=url, viewport=PHONE, **options).new_page()
        self.faults = []
        self.page.on("pageerror", self.faults.append)
        self.page.on(
            "console", lambda said: "Policy" in said.text and self.faults.append(said.text)
        )
        self.page.on(
            "request",
            lambda sent: sent.url.startswith((url, *others)) or self.faults.append(sent.url),
        )

    def press(self, name, role="button"):
        self.page.get_by_role(role, name=name, exact=True).click()

    def follow(self, name):
        self.press(name, "link")

    def fill(self, label, text):
        self.page.get_by_role("textbox", name=label).fill(text)

    def sees(self, text):
        expect(self.page.locator("main")).to_contain_text(text)

    def inspect(self, name):
        """Accessible, no wider than a phone, with every image drawn and nothing from outside."""
        page = self.page
        page.evaluate("Promise.all([...document.images].map((image) => image.decode()))")
        assert not self.faults
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        report = Axe().run(page, options={"resultTypes": ["violations"], "preload": False})
        assert report.violations_count == 0, report.generate_report()
        if folder := os.environ.get("SCREENSHOTS"):
            for size in (DESKTOP, PHONE):
                page.set_viewport_size(size)
                page.screenshot(path=f"{folder}/{name}-{size['width']}.png", full_page=True)

    def upload(self, source, dataset):
        self.follow("Submit")
        self.send(source, dataset)

    def choose(self, source):
        file = {"name": "model.py", "mimeType": "text/x-python", "buffer": source}
        self.page.get_by_label("Python file").set_input_files(file)

    def send(self, source, dataset):
        self.choose(source)
        self.page.get_by_label("Dataset").select_option(dataset)
        self.press("Submit")
