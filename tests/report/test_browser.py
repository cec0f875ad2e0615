"""The page in headless Chromium, driven over its DevTools pipe."""

import json
import os
import select
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--remote-debugging-pipe",
]
pytestmark = pytest.mark.skipif(
    CHROMIUM is None or os.name != "posix", reason="needs chromium on PATH, and a POSIX shell"
)


class Browser:
    def __init__(self, profile):
        flags = [*FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
        # Chromium takes commands on descriptor 3 and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >&2 </dev/null', "sh", CHROMIUM, *flags]
        self.process = subprocess.Popen(
            command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.unread, self.events, self.session = b"", [], {}

    def attach(self):
        tab = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **tab)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.process.stdout], [], [], 60)[0], "Chromium is silent"
            chunk = self.process.stdout.read(2**20)
            assert chunk, "Chromium has ended"
            self.unread += chunk
        message, self.unread = self.unread.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        message = {"id": 1, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        while "id" not in (answer := self.receive()):
            pass
        return answer["result"]

    def seen(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def open(self, url, width=360):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **screen)
        self.events.clear()
        self.call("Page.navigate", url=url)
        while not self.seen("Page.loadEventFired"):
            self.receive()
        # A browser asks for a page's icon only after it has loaded.
        self.value("new Promise(done => setTimeout(() => done(0), 200))")

    def value(self, script):
        answer = self.call("Runtime.evaluate", expression=script, awaitPromise=True)
        return answer["result"]["value"]

    def overflow(self):
        """How many pixels the page is wider than the screen."""
        return self.value("(page => page.scrollWidth - page.clientWidth)(document.documentElement)")

    def requests(self):
        urls = [each["request"]["url"] for each in self.seen("Network.requestWillBeSent")]
        return [url for url in urls if not url.startswith("data:")]

    def complaints(self):
        return self.seen("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown")

    def close(self):
        """Chromium ends when its pipe closes."""
        try:
            self.process.communicate(timeout=20)
        finally:
            self.process.kill()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    try:
        browser.attach()
        yield browser
    finally:
        browser.close()


@pytest.fixture
def url(tmp_path):
    """The address of page.html in the test's folder."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/page.html"
        server.shutdown()


def test_the_page_is_quiet_fits_a_phone_and_shows_names_as_typed(
    browser, url, tmp_path, model, typed
):
    model.report(tmp_path / "page.html")
    browser.open(url)
    assert browser.requests() == [url]
    assert browser.complaints() == []
    assert browser.value("document.querySelectorAll('script, img, i, u').length") == 0
    assert browser.overflow() == 0
    assert browser.value("document.title") == f"Model report: {typed.target}"
    text = browser.value("document.body.innerText")
    labels = typed.labels if model.predictor_.classes else []
    for name in [typed.target, *typed.columns, *typed.members, *labels]:
        assert name in text


def test_a_request_and_an_error_would_be_noticed(browser, url, tmp_path):
    (tmp_path / "page.html").write_text('<img src="absent.png"><svg><rect x="nan"/></svg>')
    browser.open(url)
    assert url.replace("page.html", "absent.png") in browser.requests()
    assert "Expected length" in str(browser.complaints())


@pytest.mark.parametrize("ink", ["rgb(0, 0, 0)", "rgb(240, 240, 240)"])
def test_a_notebook_keeps_its_own_look_and_shows_names_as_typed(
    browser, url, tmp_path, displays, typed, ink
):
    head = f'<meta charset="utf-8"><link rel="icon" href="data:,"><body style="color: {ink}">'
    page = f"{head}<table><tr><td id='outside'></table>{''.join(displays)}"
    (tmp_path / "page.html").write_text(page, encoding="utf-8")
    browser.open(url, width=900)
    assert browser.requests() == [url]
    assert browser.complaints() == []
    assert browser.value("getComputedStyle(outside).textAlign") == "start"
    assert browser.value("getComputedStyle(document.querySelector('.waterfall th')).color") == ink
    text = browser.value("document.body.innerText")
    for name in [typed.target, *typed.members, *typed.labels, typed.columns[0]]:
        assert name in text


def test_subgroups_fit_a_phone_and_show_names_as_typed(browser, url, tmp_path, fit, typed):
    model = fit(2)
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 5)), columns=typed.columns)
    X, by = X.assign(same=1.0), pd.Series([f"{name}!" for name in typed.columns] * 10)
    model.evaluate(X, typed.labels * 25, by=by)
    model.report(tmp_path / "page.html")
    browser.open(url)
    assert (browser.requests(), browser.complaints()) == ([url], [])
    assert browser.overflow() == 0
    assert all(name in browser.value("subgroups.innerText") for name in by)
