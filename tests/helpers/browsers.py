"""A common interface to Chromium and Firefox. Playwright cannot drive Debian's Firefox, so WebDriver BiDi does."""

import base64
import json
import re
import shutil
import subprocess
import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright
from websockets.sync.client import connect

_SCRIPT_PRELUDE = """
const $ = (selector) => document.querySelector(selector);
const $$ = (selector) => [...document.querySelectorAll(selector)];
const getVisibleTexts = (selector) =>
  $$(selector).filter((node) => node.checkVisibility()).map((node) => node.textContent);
const typeText = async (selector, text) => { $(selector).value = text; await $(selector).oninput(); };
const expandAll = () => $$("details").forEach((details) => (details.open = true));
"""


def _find_executable(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not installed")


def _wrap_script(script):
    return f"(async () => {{ {_SCRIPT_PRELUDE} {script} }})()"


class Chromium:
    def __init__(self, browser):
        self.browser = browser
        self.errors = []

    def open(self, path, width=1280, **options):
        self.page = self.browser.new_page(viewport={"width": width, "height": 800}, **options)
        self.errors = []
        self.page.on("console", lambda message: self.errors.append(message.text))
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.on(
            "request",
            lambda request: request.url.startswith((path.as_uri(), "data:")) or self.errors.append(request.url),
        )
        self.page.goto(path.as_uri())

    def run(self, script):
        return self.page.evaluate(_wrap_script(script))

    def download(self, script):
        with self.page.expect_download() as download_info:
            self.run(script)
        return download_info.value.suggested_filename, download_info.value.path().read_bytes()

    def print_to_pdf(self):
        return self.page.pdf(format="A4")


class Firefox:
    def __init__(self, socket, downloads):
        self.socket = socket
        self.downloads = downloads
        self.errors = []
        self._send("session.new", capabilities={})
        self._send("session.subscribe", events=["log.entryAdded"])
        self.context = self._send("browsingContext.create", type="tab")["context"]

    def open(self, path, width=1280):
        self.errors = []
        self._send("browsingContext.setViewport", context=self.context, viewport={"width": width, "height": 800})
        for address in ("about:blank", path.as_uri()):
            self._send("browsingContext.navigate", context=self.context, url=address, wait="complete")

    def run(self, script):
        expression = f"{_wrap_script(script)}.then((value) => JSON.stringify(value ?? null))"
        options = {"target": {"context": self.context}, "awaitPromise": True, "userActivation": True}
        response = self._send("script.evaluate", expression=expression, **options)
        assert response["type"] == "success", response
        return json.loads(response["result"]["value"])

    def download(self, script):
        self.run(script)
        for _ in range(400):
            files = list(self.downloads.iterdir())
            if len(files) == 1 and files[0].suffix != ".part" and (content := files[0].read_bytes()):
                files[0].unlink()
                return files[0].name, content
            time.sleep(0.05)
        raise TimeoutError(script)

    def print_to_pdf(self):
        return base64.b64decode(self._send("browsingContext.print", context=self.context)["data"])

    def _send(self, method, **parameters):
        self.socket.send(json.dumps({"id": 1, "method": method, "params": parameters}))
        while (message := json.loads(self.socket.recv(timeout=120)))["type"] == "event":
            self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]


@contextmanager
def launch_chromium():
    executable = _find_executable("chromium", "chromium-browser")
    with sync_playwright() as playwright:
        yield Chromium(playwright.chromium.launch(executable_path=executable))


@contextmanager
def launch_firefox(profile_directory):
    executable = _find_executable("firefox-esr", "firefox")
    downloads = profile_directory / "downloads"
    downloads.mkdir()
    preferences = {
        "folderList": 2,
        "dir": str(downloads),
        "open_pdf_attachments_inline": False,
        "viewableInternally.enabledTypes": "",
    }
    lines = (f'user_pref("browser.download.{name}", {json.dumps(value)});' for name, value in preferences.items())
    (profile_directory / "user.js").write_text("\n".join(lines))
    command = [executable, "--headless", "--no-remote", "--profile", profile_directory, "--remote-debugging-port=0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(match[0] for line in process.stderr if (match := re.search(r"ws://\S+", line)))
            with connect(f"{address}/session", max_size=None, proxy=None) as socket:
                yield Firefox(socket, downloads)
        finally:
            process.terminate()
