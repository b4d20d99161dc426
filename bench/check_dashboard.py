#!/usr/bin/env python3
"""Uses the dashboard in headless Chromium: the key, the pipeline, a failover, chat and retirement.

It needs Selenium, `chromium` and `chromedriver`. The model must be able to chat.
"""

import argparse
import os
import shutil
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from harness import Baton, even_split, free_addresses
from relay import running
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.support.ui import WebDriverWait

KEY = "check-dashboard"
MARKUP = "<img src=x onerror=alert(1)>"

# Puts markup into every name, event and reply on its way to the page, until that is reloaded.
TAMPER = """
const [markup, fetchAsItWas] = [arguments[0], fetch];
window.fetch = async (...request) => {
  const text = await (await fetchAsItWas(...request)).text();
  return new Response(text.replace(/"(addr|backs|model|text|content|error)":"/g, "$&" + markup));
};
"""


class Page:
    def __init__(self, browser: Any) -> None:
        self.browser = browser

    def find(self, selector: str) -> Any:
        return self.browser.find_element("css selector", selector)

    def texts(self, selector: str) -> list[str]:
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return list(self.browser.execute_script(script, selector))

    def expect(self, what: str, holds: Callable[[], object]) -> None:
        WebDriverWait(self.browser, 60, 0.1).until(lambda _: holds(), what)
        print("ok:", what, flush=True)

    def shows(self, selector: str, part: str) -> None:
        self.expect(f"{selector} shows {part!r}", lambda: part in "".join(self.texts(selector)))

    def say(self, message: str) -> None:
        self.find("#message").send_keys(message + "\n")
        self.expect(
            "a reply", lambda: self.texts("#send") == ["Send"] and self.texts(".assistant")[-1]
        )


def use(page: Page, workers: list[tuple[str, int]], screenshot: Path | None) -> None:
    page.shows("#state", "needs the API key")
    page.find("#key").send_keys(KEY + "\n")
    page.expect("three stages", lambda: len(page.texts("#stages article")) == 3)
    page.shows("#others", f"stands by for {workers[1][0]}")

    os.kill(workers[1][1], signal.SIGKILL)
    page.shows("#stages", workers[3][0])
    page.shows("#events", "running on")
    for question in ("What is the capital of France?", "In two sentences, what is a relay race?"):
        page.say(question)
        time.sleep(2)
    page.expect("a rate", lambda: float(page.texts("#peak")[0].split()[1]) > 0)
    if screenshot:
        page.browser.save_screenshot(str(screenshot))

    page.find("#stages button").click()
    page.browser.switch_to.alert.accept()
    page.shows("#events", f"{workers[0][0]} is retired")
    page.shows("#others", "Bring back")
    page.browser.execute_script(TAMPER, MARKUP)
    page.say(MARKUP)
    for selector in (".assistant", ".user", ".addr", "#model", "#events"):
        page.shows(selector, MARKUP)
    page.expect("none of it is taken for markup", lambda: not page.texts("img"))
    log = page.browser.get_log("browser")
    page.expect("no error in the console", lambda: all("401" in line["message"] for line in log))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--screenshot", type=Path)
    options = parser.parse_args()
    baton = Baton()
    key_file = baton.folder / "key"
    key_file.write_text(KEY)
    settings = webdriver.ChromeOptions()
    for word in ("--headless=new", "--no-sandbox", "--window-size=1200,1100", "--no-proxy-server"):
        settings.add_argument(word)
    settings.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with ExitStack() as stack:
        worker = ["env", f"XDG_CONFIG_HOME={baton.env['XDG_CONFIG_HOME']}", baton.program, "worker"]
        workers = [
            (at, stack.enter_context(running(*worker, "--listen", at))) for at in free_addresses(5)
        ]
        time.sleep(1)
        standbys = [{"role": "standby", "standby_for": workers[i][0]} for i in (1, 2)]
        parts = [*even_split(baton.layer_count(options.model), 3), *standbys]
        nodes = [
            {"addr": address, **part} for (address, _), part in zip(workers, parts, strict=True)
        ]
        cluster = baton.cluster(options.model, nodes, context=1024)
        server = stack.enter_context(baton.serve(cluster, "--api-key-file", key_file))
        driver = Service(shutil.which("chromedriver"))
        browser = stack.enter_context(webdriver.Chrome(service=driver, options=settings))
        browser.get(f"http://{server.address}/")
        use(Page(browser), workers, options.screenshot)


if __name__ == "__main__":
    main()
