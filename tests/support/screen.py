"""A real terminal emulator to type into and look at: tmux, on a socket of its own."""

import shutil
import subprocess
import tempfile

from .programs import need
from .waiting import until


class Screen:
    """A command in a terminal of 160 by 40. After it ends, the screen shows `[status N]`."""

    def __init__(self, command, env, cwd="/"):
        self._tmux, self._env = need("tmux"), env
        self._folder = tempfile.mkdtemp(prefix="screen-")  # a test's own folder is too long for a socket
        script = '"$@"; echo "[status $?]"; exec sleep 600'
        shell = ["sh", "-c", f"trap : INT; {script}", "sh", *map(str, command)]
        settings = ["start-server", ";", "set", "-g", "history-limit", "9999", ";"]
        self.call(*settings, "new-session", "-d", "-x", "160", "-y", "40", "-c", str(cwd), *shell)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.call("kill-server")
        shutil.rmtree(self._folder, ignore_errors=True)  # the server may be removing its socket

    def call(self, *arguments):
        """Run a tmux command, and return its output."""
        command = [self._tmux, "-u", "-S", f"{self._folder}/socket", "-f", "/dev/null", *arguments]
        return subprocess.run(command, env=self._env, check=True, capture_output=True, text=True).stdout

    def type(self, text):
        self.call("send-keys", "-l", "--", text)

    def press(self, *keys):
        self.call("send-keys", *keys)

    def enter(self, line):
        self.type(line + "\r")

    def text(self):
        """Return the screen's text, with the scrollback."""
        return self.call("capture-pane", "-p", "-J", "-S", "-")

    def cursor_line(self):
        row = self.call("display-message", "-p", "#{cursor_y}").strip()
        return self.call("capture-pane", "-p", "-S", row, "-E", row).rstrip()

    def expect(self, words, look=None):
        """Wait until the screen, or the text that `look` returns, holds these words."""
        try:
            until(lambda: words in (look or self.text)())
        except AssertionError:
            raise AssertionError(f"{words!r} is not on this screen:\n{self.text()}") from None
