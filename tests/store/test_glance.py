"""The team at a glance, tasks' links, and usage over time."""

from datetime import UTC, datetime, timedelta
from itertools import count

from runbus.rules.authority import THE_OWNER
from runbus.rules.limits import Limits
from runbus.rules.link.reports import CallUsage
from runbus.store.db import schema
from runbus.store.runs import runs, tasks, usage
from runbus.store.views import glance, task_links, timeline

_KEYS = count()


def use(store, agent, minute, cost=1.0, model="unpriced"):
    at = (datetime(2027, 1, 1, tzinfo=UTC) + timedelta(minutes=minute)).isoformat(timespec="milliseconds")
    usage.record(store.tx, store.run, agent.name, str(next(_KEYS)), CallUsage(model, 7, 3, cost=cost), at)


def over_time(store, measure=None, span=None):
    return timeline.of_run(store.tx, runs.by_id(store.tx, store.run), measure, span)


def add_task(store, *after):
    return tasks.add(store.tx, THE_OWNER, store.run, "Title", None, list(after), None)


def test_totals_run_from_the_first_call_and_a_cost_without_a_price_is_null(store):
    ada, bob = store.agent("ada"), store.agent("bob")
    assert (over_time(store).measure, over_time(store).series) == ("tokens", [])
    for agent, minute, cost in ((ada, 3, 2), (ada, 0, 1), (bob, 1, None), (bob, 3, 0.5)):
        use(store, agent, minute, cost)
    found = over_time(store)
    assert (found.measure, found.span, found.starts[0]) == ("cost", "hour", "2027-01-01T00:00:00.000+00:00")
    assert found.series == [
        timeline.Series([ada.name], [1, 1, 1, 3], [0, 0, 0, 0]),
        timeline.Series([bob.name], [0, None, None, 0.5], [0, 1, 1, 1]),
    ]
    assert {it.agents[0]: it.totals for it in over_time(store, "tokens").series}[bob.name] == [0, 10, 10, 20]


def test_the_span_grows_with_the_run_and_old_periods_are_dropped_but_still_counted(store):
    ada, spans = store.agent("ada"), []
    for minute in (0, 71, 72, 720, 72 * 60, 18 * 1440, 100 * 1440):
        use(store, ada, minute)
        spans.append(over_time(store).span)
    assert spans == ["hour", "hour", "half-day", "days", "weeks", "months", "months"]
    for span in set(spans):
        assert over_time(store, span=span).series[0].totals == [6] * 71 + [7]
    assert store.tx.connection.execute("SELECT count(*) FROM period").fetchone()[0] == 5


def test_the_smallest_users_share_a_series(store):
    agents = [store.agent() for _ in range(9)]
    for number, agent in enumerate(agents):
        use(store, agent, 0, 9 - number)
    series = over_time(store).series
    assert [it.totals for it in series] == [[9], [8], [7], [6], [5], [4], [6]]
    assert series[-1].agents == [it.name for it in agents[6:]]


def test_an_upgrade_counts_the_calls_and_tasks_that_are_there(store):
    ada, sql = store.agent(), store.tx.connection.execute
    for minute in (0, 0, 5, 200):
        use(store, ada, minute, minute or None)
    add_task(store, add_task(store).id)
    for table in ("period", "tasktally"):
        counted = [tuple(row) for row in sql(f"SELECT * FROM {table}")]
        sql(f"DELETE FROM {table}")
        (fill,) = (it for it in "".join(schema.MIGRATIONS).split(";") if f"\nINSERT INTO {table}" in it)
        sql(fill)
        assert [tuple(row) for row in sql(f"SELECT * FROM {table}")] == counted


def test_a_list_names_a_few_links_and_unfinished_prerequisites_first(store):
    needs = [add_task(store).id for _ in range(7)]
    last, *others = (add_task(store, *needs).id for _ in range(25))
    for done in needs[:6]:
        tasks.update(store.tx, tasks.find(store.tx, None, done), state="done")
    listed = task_links.page(store.tx, store.run, None, 0, 100)
    assert listed.counts == {"ready": 1, "waiting": 25, "done": 6}
    assert [it.task.id for it in listed.tasks] == [needs[6], last, *others[:19], *needs[5::-1]]
    ready, waiting = listed.tasks[:2]
    assert ([it.id for it in ready.needed_by], ready.needed_by_more) == ([last, *others[:4]], True)
    assert [it.id for it in waiting.needs] == [needs[6], *needs[:4]]
    assert len(task_links.show(store.tx, store.run, last).needs) == 7
    later = task_links.page(store.tx, store.run, "waiting", waiting.task.number, 2)
    assert [it.task.id for it in later.tasks] == others[:2]


def test_the_pages_take_no_more_steps_as_history_grows(store):
    ada, root, minutes = store.agent("ada"), add_task(store).id, count(step=1440)

    def steps_after(more):
        for _ in range(more):
            tasks.update(store.tx, tasks.get(store.tx, add_task(store, root).number), state="done")
            use(store, ada, next(minutes))
        steps = []
        store.tx.connection.set_progress_handler(lambda: steps.append(1), 1)
        glance.gather(store.tx, THE_OWNER, Limits(), store.run)
        task_links.page(store.tx, store.run, None, 0, 100)
        over_time(store)
        store.tx.connection.set_progress_handler(None, 1)
        return len(steps)

    steps_after(100)  # the first use of a statement also compiles it
    assert steps_after(0) >= steps_after(400)
