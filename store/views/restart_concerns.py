"""Finds the agents that runbus has given up restarting, or has no wake left to continue."""

from ...rules.runtimes import MOST_RESTARTS
from ...rules.wakes import DEFAULT_BUDGET
from ..agents import restarts
from ..roster import members
from ..runs import runs
from .concern_survey import ConcernKey, Survey


def check(survey: Survey) -> None:
    for plan in restarts.plans(survey.db):
        member, run = members.find(survey.db, plan.agent), runs.by_id(survey.db, plan.run)
        who = members.known_as(member)
        if plan.step == "give-up":
            cause = f"{who} still fails after {MOST_RESTARTS} restarts in an hour, so runbus has given up."
            remedy = f"Fix the cause, then run `runbus agent restart {plan.agent}`."
            survey.add(ConcernKey("restart", "gave up", plan.run, plan.agent), cause, remedy)
        elif plan.step != "resume" and not (plan.by_operator or run["budget"]):
            cause = f"{who} cannot be told to go on, since the wakes of {run['name']} are used up."
            remedy = f"Run `runbus run wakes {run['name']} --add {DEFAULT_BUDGET}`."
            survey.add(ConcernKey("wakes", "used up", plan.run, plan.agent), cause, remedy)
