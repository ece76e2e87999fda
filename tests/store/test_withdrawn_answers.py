"""A question is open again once no answer to it stands."""

from runbus.rules.authority import THE_OWNER
from runbus.rules.draft import Draft
from runbus.store.db import schema
from runbus.store.mail import deliveries
from runbus.store.views import boards
from support.waiting import until


def test_a_question_returns_to_the_board_with_its_last_answer_withdrawn(store):
    asker, other = store.agent("asker"), store.agent("other")
    asked = store.send(asker, Draft("question", {"text": "Which?"}, ["operator"])).id

    def answer(*to):
        return store.send(THE_OWNER, Draft("answer", {"re": asked, "text": "That."}, list(to))).deliveries

    def open_after_withdrawing(copy):
        deliveries.cancel(store.tx, THE_OWNER, copy.id)
        board = boards.board(store.tx, THE_OWNER, store.run, "questions", 0, 9)
        assert board.total == len(board.cards)
        return [card.message.id for card in board.cards]

    (first,), (second, _), (third,) = answer(asker.name), answer(asker.name, other.name), answer(other.name)
    assert open_after_withdrawing(first) == open_after_withdrawing(third) == []
    assert open_after_withdrawing(second) == [asked]
    assert open_after_withdrawing(answer(asker.name, other.name)[1]) == []


def test_an_answer_that_is_unread_when_its_asker_goes_or_the_run_ends_still_stands(api, new_agent):
    asker, operator, run = new_agent("asker"), api.operator, api.operator.run(api.run).id

    def open_questions():
        return operator.channel.call("GET", f"/v1/runs/{run}/summary")["boards"]["questions"]

    ours = operator.send(Draft("question", {"text": "Why?"}, [asker.name]), run).id
    until(lambda: asker("inbox").ok)
    theirs = asker("send", "--to", "operator", "--type", "question", "Which?").ok["id"]
    assert open_questions() == 2
    given = asker("reply", ours, "So.").ok["id"]
    taken = operator.send(Draft("answer", {"re": theirs, "text": "That."}, [asker.name]), run)
    is_joined = operator.agent(asker.name).kind == "joined"
    (operator.revoke_agent if is_joined else operator.stop_agent)(asker.name)
    api.hub.reaches(run, taken, "cancelled")
    assert open_questions() == 0
    operator.finish(run)
    assert (api.hub.states(run)[given, "operator"], open_questions()) == ("cancelled", 0)


def test_an_upgrade_reopens_the_questions_whose_answers_were_withdrawn_before(store):
    asker, sql = store.agent("asker"), store.tx.connection.execute
    asked = [store.send(asker, Draft("question", {"text": "Which?"}, ["operator"])).id for _ in range(2)]
    answers = [
        store.send(THE_OWNER, Draft("answer", {"re": it, "text": "So."}, [asker.name])) for it in asked
    ]
    sql("DROP TRIGGER delivery_cancelled")
    deliveries.cancel(store.tx, THE_OWNER, answers[1].deliveries[0].id)
    assert boards.board(store.tx, THE_OWNER, store.run, "questions", 0, 9).total == 0
    (fill,) = (it for it in "".join(schema.MIGRATIONS).split(";") if "\nINSERT INTO withdrawal" in it)
    sql(fill)
    board = boards.board(store.tx, THE_OWNER, store.run, "questions", 0, 9)
    assert (board.total, [card.message.id for card in board.cards]) == (1, asked[1:])
