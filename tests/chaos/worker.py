"""An agent of the team, launched or joined. It uses only git and the command `runbus-agent`."""

import json
import os
import re
import subprocess
import sys
import time
from hashlib import sha256
from itertools import count
from pathlib import Path
from random import Random

from journal import END, HUSH, Journal, side_by_side

# Refusals that the faults explain. Any other is written down, and counts against the run.
_PASSING = "unreachable outcome-unknown unavailable overloaded storage timeout node-down link-lost files-full"
_EXPLAINED = re.compile(
    "No space left|disk of .* (is full|has no room)|Its node could not be reached"
    "|who runs its check, was silent"
    r"|couldn't write '.*\.lock'"  # git gives no cause for a ref that finds no room
)
_COMMIT = """git reset -q --hard $1 && git clean -qfd && git merge -q -X ours --no-edit runbus/main &&
    rm -f broken && for name in $2; do echo $1 >$name || exit; done && git add -A && git commit -qm "$2" """
_AUTHOR = {f"GIT_{who}_{what}": "worker" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
_QUESTION_SECONDS = 30


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **_AUTHOR})


def commit_of(ref):
    return run("git", "rev-parse", "-q", "--verify", f"{ref}^{{commit}}").stdout.strip()


class Agent:
    def __init__(self, folder, seed):
        self.journal, self.dice = Journal(folder, os.environ["RUNBUS_AGENT"]), Random(seed)
        self.name = self.journal.name
        self.claims = Journal(folder, "claims")  # all workers write it, so it has their true order

    def call(self, *words, expected=()):
        """Repeats a command until it succeeds or is refused as expected. Returns its JSON or that code."""
        while True:
            done = run("runbus-agent", *words, "--json")
            try:
                answer = json.loads(done.stdout)
            except ValueError:
                self.journal.write("crashed", words, done.stderr[-2000:])
            else:
                if not done.returncode:
                    return answer
                code, message = answer["error"]["code"], answer["error"]["message"]
                if code in expected:
                    return code
                is_explained = code in _PASSING.split() or _EXPLAINED.search(message)
                self.journal.write("retried" if is_explained else "refused", code, message, words)
                if advice := re.search(r"[Cc]laim (t\d+) again", message):
                    words = "task", "claim", advice[1]
            time.sleep(1.5)  # each try is a process, and the mail needs the CPU

    def send(self, key, *words):
        """The hub may yet refuse what waits in the outbox, so it is sent again until it has an id."""
        while "id" not in (sent := self.call("send", "--key", key, *words, key)):
            time.sleep(2)
        return sent["id"]

    def commit(self, *names):
        """Merges the run's branch, and commits these files on top. A full disk can fail any step of that."""
        start = commit_of("HEAD")
        while (done := run("sh", "-c", _COMMIT, "sh", start, " ".join(names))).returncode:
            self.journal.write("retried", "git", done.stderr)
            time.sleep(1)
        return commit_of("HEAD")

    def work(self):
        while not self.journal.told("workers.json"):
            time.sleep(0.2)
        others = json.loads((self.journal.folder / "workers.json").read_text())
        number = others.index(self.name)  # so each begins with another kind of round
        del others[number]
        while not self.journal.told(HUSH):
            if (task := self.call("task", "claim", "--wait", "2", expected=["no-task"])) == "no-task":
                continue
            self.claims.write("claimed", task["id"], self.name, head := commit_of("runbus/main"))
            self.journal.write("saw", head)
            if number % 5 == 1:
                self.claims.write("claimed", task["id"], None, None)  # from now on, another may get it
                self.call("task", "release", task["id"])
                self.journal.write("released", task["id"])
            else:
                self.finish(task, f"{self.name}-{number}", is_careless=number % 5 == 0)
                self.share(f"{self.name} {number}", self.dice.choice(others))
            number += 1
            time.sleep(self.dice.uniform(0, 2))
        self.journal.write("hushed")

    def finish(self, task, file, is_careless):
        """Now and then, it first tries to land what the check refuses. Writes to `shared` may conflict."""
        for attempt in count():
            is_broken, is_shared = is_careless and not attempt, self.dice.random() < 0.2
            tip = self.commit(f"{file}-{attempt}", *["broken"] * is_broken, *["shared"] * is_shared)
            expected = ["conflict", *["check-failed"] * is_broken]
            if (outcome := self.call("task", "done", task["id"], expected=expected)) not in expected:
                break
            self.journal.write(outcome, tip)
        self.claims.write("finished", task["id"], self.name, tip)
        if task["after"]:
            self.journal.write("built on", task["id"])

    def share(self, key, to):
        """Sends files, and a commit that is on no branch, so that only this message keeps it."""
        while not (
            commit := run("git", "commit-tree", "-p", "HEAD", "-m", key, "HEAD^{tree}").stdout.strip()
        ):
            time.sleep(1)
        sizes = [self.dice.randrange(self.dice.choice([100, 10**5, 3 * 10**6])) for _ in range(2)]
        files = {Path(f"/tmp/{self.name}-{n}"): self.dice.randbytes(size) for n, size in enumerate(sizes)}
        for path, content in files.items():
            path.write_bytes(content)
        hashes = [sha256(content).hexdigest() for content in files.values()]
        sent = self.send(key, "--to", to, "--commit", commit, *(f"--attach={path}" for path in files))
        self.journal.write("shared", sent, to, commit, hashes)

    def read(self):
        while not self.journal.told(END):
            unread = self.call("wait", "--timeout", "6", expected=["timeout", "send-refused"])
            for listed in unread if isinstance(unread, list) else ():
                message = self.call("read", listed["id"])
                if message["sender_kind"] != "hub":
                    files = [Path(each["path"]).read_bytes() for each in message["attachments"]]
                    hashes = [sha256(content).hexdigest() for content in files]
                    self.journal.write("received", message["id"], commit_of(message["commit"]), hashes)

    def lead(self):
        """Spawns until it is refused, then stops its oldest child. Now and then it asks the operator."""
        children, next_question, started = [], 0, Journal(self.journal.folder, "children")
        for number in count():
            if self.journal.told(HUSH):
                break
            if time.monotonic() > next_question:
                next_question = time.monotonic() + _QUESTION_SECONDS
                asked = self.send(f"question {number}", "--to", "operator", "--type", "question")
                self.journal.write("asked", asked)
            if (child := self.call("spawn", "child", expected=["spawn-limit"])) == "spawn-limit":
                self.journal.write("spawn-limit")
                if children:
                    self.call("stop", children.pop(0))
                time.sleep(self.dice.uniform(1, 5))
                continue
            self.journal.write("spawned", name := child["name"])
            while (state := self.call("agents", name)[0]["state"]) != "exited":  # as on a full disk
                if state == "ready" and ["started", name] in started.entries():
                    children.append(name)
                    break
                time.sleep(1)
        self.journal.write("hushed")


def main(folder, seed, role="work"):
    agent = Agent(folder, seed)
    side_by_side(getattr(agent, role), agent.read)


if __name__ == "__main__":
    main(*sys.argv[1:])
