"""Stored results of keyed writes are bounded, and never outlive an effect that was undone."""

from itertools import count

from runbus.rules.refusal import Refusal
from runbus.store.db.results import KEPT_FOR_A_CALLER, KEPT_SECONDS, Once
from runbus.store.db.sql import timestamp


def test_a_caller_pushes_out_only_its_own_oldest_results_and_age_removes_anyones(store):
    tx, numbers = store.tx, count()

    def write(caller, key):
        return Once(caller, str(key), b"")(int, lambda _: next(numbers))(tx)

    tx.now = timestamp(-KEPT_SECONDS + 3600)
    quiet = write("quiet", 0)
    busy = [write("busy", key) for key in range(KEPT_FOR_A_CALLER + 1)]
    assert (write("quiet", 0), write("busy", 1)) == (quiet, busy[1]) and write("busy", 0) != busy[0]
    tx.connection.execute("UPDATE result SET ts = ?", [timestamp(-KEPT_SECONDS - 1)])
    write("late", 0)
    assert [caller for (caller,) in tx.connection.execute("SELECT caller FROM result")] == ["late"]


def test_a_result_is_undone_with_its_write(store):
    once = Once("ada", "k", b"")

    def fail(tx):
        once(int, lambda _: 1)(tx)
        raise Refusal("invalid", "No.")

    assert isinstance(store.tx.attempt(fail), Refusal) and once.recall(store.tx, int) is None
