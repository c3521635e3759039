"""Serving a page, and doing what a user does on it."""

import contextlib
import re

from tests.commands import start


@contextlib.contextmanager
def served(*flags):
    server = start("enso", "serve", "--port", "0", *flags)
    try:
        yield next(found[0] for line in server.stderr if (found := re.search(r"http://127\.0\.0\.1:\d+", line)))
    finally:
        server.kill()
        server.communicate()


def paste(page, text, into):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.evaluate("text => navigator.clipboard.writeText(text)", text)
    into.press("ControlOrMeta+v")


def press_solve(page):
    page.get_by_role("button", name="Solve").click()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def values(page, part="answer"):
    return page.locator(f"#{part} input").evaluate_all("cells => cells.map(cell => cell.value)")
