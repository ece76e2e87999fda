"""A question is open again once no answer to it stands."""

from runbus.rules.authority import THE_OWNER
from runbus.rules.draft import Draft
from runbus.store.mail import deliveries
from runbus.store.views import boards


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
