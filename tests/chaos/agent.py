"""A launched agent that sends, reads and asks through its spool, with the code of `runbus-agent`."""

import os
import random
import sys
import threading
import time
from contextlib import suppress

from journal import END, HUSH, ROSTER, Journal, side_by_side

from runbus.agent.mailbox.spool_mailbox import SpoolMailbox
from runbus.rules.refusal import Refusal

SPOOL = os.environ["RUNBUS_SPOOL"]


def send(journal, dice, rate):
    mail = SpoolMailbox(SPOOL)
    for number, draft, key in journal.drafts(dice, rate):
        while not journal.told(END):
            try:
                posted = mail.send(draft, key)
            except Refusal as refusal:
                journal.write("refused", refusal.code, refusal.message)
                if refusal.code != "node-error":
                    break
                time.sleep(0.1)
            else:
                journal.write("accepted", number, posted.sent and posted.sent.id)
                journal.write("clock", time.time() - time.monotonic())
                break


def read(journal):
    mail = SpoolMailbox(SPOOL)
    while not journal.told(END):
        for listed in mail.inbox():
            try:
                message = mail.read(listed.id)
                journal.write("read", message.id, message.body["text"])
            except Refusal as refusal:
                if refusal.code == "node-error":
                    journal.write("refused", refusal.code, refusal.message)
                    break
                journal.write("missed", listed.id, refusal.code)
        time.sleep(0.2)


def ask(journal):
    """Requests that ride the exchange. The hub still holds the poll when mail or the time ends the wait."""
    mail = SpoolMailbox(SPOOL)
    while not journal.told(HUSH):
        with suppress(Refusal):
            mail.client.unread()
            mail.wait("operator", 0.5)
        time.sleep(3)


def main(folder, seed, rate):
    journal = Journal(folder, os.environ["RUNBUS_AGENT"])
    while not journal.told(ROSTER):
        time.sleep(0.2)
    threading.Thread(target=ask, args=[journal], daemon=True).start()
    side_by_side(lambda: send(journal, random.Random(seed), float(rate)), lambda: read(journal))


if __name__ == "__main__":
    main(*sys.argv[1:])
