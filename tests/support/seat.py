"""The two ways in which the console's tests use it: by keyboard at a desk, and by touch on a phone."""

import time

from playwright.sync_api import expect

from .waiting import until

DESK = {"viewport": {"width": 1280, "height": 800}, "color_scheme": "light"}
PHONE = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark", "has_touch": True}
_MOST_TABS = 300
_DOUBLE_TAP_SECONDS = 0.45
_WAY = """(it) => it === document.activeElement ? null
    : it.compareDocumentPosition(document.activeElement) & Node.DOCUMENT_POSITION_FOLLOWING
    ? "Shift+Tab" : "Tab" """
# The console ignores a press on a busy control, and any press for a moment after an action has ended.
_TAKES_PRESSES = """(it) => !document.documentElement.matches(".settling")
    && !(it.closest("dialog") ?? document).querySelector(".button[aria-busy]")"""


class Seat:
    """Opens tabs and works their controls. At the desk, a control that Tab cannot reach fails the test."""

    def __init__(self, visit, *, phone):
        self._visit, self.phone = visit, phone
        self._tapped = 0
        self.options = PHONE if phone else DESK

    def visit(self, link, place=None, **options):
        return self._visit(link, place, **self.options | options)

    def press(self, control):
        """Activates a button, link, summary or checkbox."""
        until(lambda: control.evaluate(_TAKES_PRESSES))
        if self.phone:
            # Taps in quicker succession count as a double tap, whose second half the page ignores.
            until(lambda: time.monotonic() - self._tapped > _DOUBLE_TAP_SECONDS)
            control.tap()
            self._tapped = time.monotonic()
            return None
        self.reach(control)
        key = control.evaluate("(it) => it.matches('[type=checkbox], [type=radio]') ? 'Space' : 'Enter'")
        return control.page.keyboard.press(key)

    def fill(self, field, text):
        """Replaces a field's text."""
        self.reach(field)
        field.page.keyboard.press("Control+a")
        field.page.keyboard.insert_text(text)

    def choose(self, select, label):
        self.reach(select)
        select.select_option(label=label)

    def reach(self, control):
        """Gives a control the focus."""
        expect(control).to_be_visible()
        if self.phone:
            return control.focus()
        for _ in range(_MOST_TABS):
            if not (key := control.evaluate(_WAY)):
                return None
            control.page.keyboard.press(key)
        raise AssertionError(f"Tab does not reach {control}")

    def menu(self, page, name):
        """Returns a link or button of the console's menu, which a phone must open first."""
        opener = page.get_by_role("button", name="Menu", expanded=False)
        if opener.is_visible():
            self.press(opener)
        return page.locator(".sidebar :is(a, button)").filter(has_text=name)
