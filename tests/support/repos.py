"""Small git repositories, and runs on them."""

import os
import subprocess
from pathlib import Path

_ENV = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{who}_NAME": "Tester" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "tester@example.org" for who in ("AUTHOR", "COMMITTER")},
}
FILES = {"README.md": "A small project.\n", "app.py": "print('one')\n", ".gitignore": ".env\n*.log\n"}


class Clone:
    """A working tree, in which the test uses plain git: an operator's clone, or an agent's checkout."""

    def __init__(self, path):
        self.path = Path(path)

    @classmethod
    def new(cls, path, files=FILES, *flags):
        """Make a repository, with one commit on `main` unless `files` is empty."""
        Path(path).mkdir(parents=True)
        (made := cls(path)).git("init", "-q", "-b", "main", "--template=", *flags)
        if files:
            made.commit(files, "Begin")
        return made

    def git(self, *arguments, input=None):
        """Run git, which must succeed, and return its output less the last newline."""
        command, env = ["git", *map(str, arguments)], {"PATH": os.environ["PATH"], **_ENV}
        done = subprocess.run(command, cwd=self.path, env=env, input=input, capture_output=True, text=True)
        assert done.returncode == 0, (command, done.stderr)
        return done.stdout.removesuffix("\n")

    def write(self, files):
        """Write each path's text or bytes. None deletes the file."""
        for name, content in files.items():
            (file := self.path / name).parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                file.unlink()
            else:
                file.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files, message="Change"):
        """Write the files, commit everything, and return the commit."""
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.head

    @property
    def head(self):
        return self.git("rev-parse", "HEAD")

    def clone(self, path, *flags):
        self.git("clone", "-q", "--template=", *flags, f"file://{self.path}", path)
        return Clone(path)


def controller_copy(hub, run):
    """Return the controller's bare repository of a run, given its name or id."""
    return Clone(hub.state / "code" / f"{hub.client.run(run).id}.git")
