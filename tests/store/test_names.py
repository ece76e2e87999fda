"""The names that the hub issues."""

from runbus.rules.authority import THE_OWNER
from runbus.rules.joining import Join
from runbus.store.agents import joins
from runbus.store.roster import identities
from runbus.store.runs import runs


def test_a_name_that_was_ever_issued_or_is_a_label_is_passed_over(store, monkeypatch):
    monkeypatch.setattr(
        identities, "candidates", lambda: iter(["operator", "ada_one", "ada_two", "ada_three"])
    )
    first = joins.join(store.tx, "1", Join(label="ada_two"))
    joins.revoke(store.tx, THE_OWNER, first.name)
    runs.close(store.tx, THE_OWNER, first.run_id)
    second = joins.join(store.tx, "2", Join())
    assert (first.name, second.name) == ("ada_one", "ada_three")
    assert first.run == second.run == "general" and first.run_id != second.run_id
