"""A team in the middle of its work, for the console's tests and pictures. Only the runtimes are played."""

import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from random import Random

from runbus.agent.mailbox.spool_mailbox import SpoolMailbox
from runbus.client import landings, tasks
from runbus.rules.draft import Draft
from runbus.rules.link.reports import CallUsage, Report
from runbus.rules.operations.tasks import TASK_ADD
from runbus.rules.roster import OWN_RUN
from runbus.rules.work.landings import NewLanding
from runbus.rules.work.usage import ChangeCaps

from .landers import ended
from .repos import Clone
from .stand_in import StandIn

_FILES = {
    "README.md": "A query language.\n",
    "query/lexer.py": "def tokens(text):\n    return text.split()\n",
    "query/parser.py": "def parse(tokens):\n    return list(tokens)\n",
}
_LEXER = (
    'import re\n\nTOKEN = re.compile(r"\\w+|\\S")\n\n\ndef tokens(text):\n    return TOKEN.findall(text)\n'
)
# Each task's title, and the keys of its prerequisites.
_TASKS = {
    "lexer": ("Rewrite the lexer", []),
    "grammar": ("Write down the grammar", []),
    "parser": ("Parse expressions by precedence", ["lexer", "grammar"]),
    "errors": ("Report errors with line and column", ["lexer"]),
    "fuzz": ("Fuzz the lexer", ["lexer"]),
    "docs": ("Document the operators", ["grammar"]),
    "switch": ("Switch the command line to the new parser", ["parser", "errors"]),
    "remove": ("Remove the old parser", ["switch", "fuzz"]),
}
# Each agent's cost for one call, in USD, and how many minutes ago it began.
_SPENDING = {
    "lead": (0.21, 460),
    "parser": (0.52, 400),
    "reporter": (0.3, 300),
    "fuzzer": (0.24, 240),
    "lexer": (0.27, 440),
}


class BusyTeam:
    """Its `run`, its `agents` (`StandIn`s by label), its `tasks` (ids by key) and the operator's `clone`.

    `lead` leads, and `parser` works on a task with an unlanded commit. `reporter` waits for an approval,
    `fuzzer` has hit a rate limit, and `lexer` has landed two tasks and is idle.
    One landing has failed its check.
    """

    def __init__(self, hub, run, clone, agents):
        self.hub, self.run, self.clone, self.agents, self.tasks = hub, run, clone, agents, {}
        self.mail = {label: SpoolMailbox(it.env["RUNBUS_SPOOL"]) for label, it in agents.items()}

    def checkout(self, label):
        return Clone(self.agents[label].env["PWD"])

    def send(self, label, kind, to, **body):
        names = [self.agents[it].name if it in self.agents else it for it in to]
        return self.mail[label].send(Draft(kind, body, names)).sent.id

    def claim(self, label, task):
        tasks.claim(self.mail[label].client, self.tasks[task])

    def finish(self, label, task, files, result):
        """Claim a task, and finish it with a commit that lands."""
        self.claim(label, task)
        commit = self.checkout(label).commit(files, _TASKS[task][0])
        done = tasks.done(self.mail[label].client, self.tasks[task], result, commit)
        self.await_landing(label, landings.get(self.mail[label].client, OWN_RUN, done.landing))

    def await_landing(self, label, landing):
        """Wait for its end as the agent's tool does, so that no notice wakes the agent later."""
        landings.mark_seen(self.mail[label].client, ended(self.hub.client, landing))


@contextmanager
def busy_team(hub, folder, name="parser-rewrite"):
    """Yield a `BusyTeam` in a new run of the hub, and stop its agents at the end. It takes a few seconds."""
    clone = Clone.new(Path(folder, "query"), _FILES)
    run = hub.client.create_run(name, repo=clone.path, check="sh -c '! grep -r FIXME query'")
    hub.client.change_caps(run.id, ChangeCaps(max_cost=60))
    with ExitStack() as stack:
        stack.callback(hub.stop_launched, run.id)
        agents = {
            label: stack.enter_context(closing(StandIn(hub, run.id, Path(folder, label), label)))
            for label in _SPENDING
        }
        team = BusyTeam(hub, run, clone, agents)
        for step in (_spend, _work, _talk, _take_turns):
            step(team)
        yield team


def _spend(team):
    random = Random(1)
    for label, (cost, began) in _SPENDING.items():
        for minutes in range(began, 0, -18):
            size = random.uniform(0.4, 1.6)
            call = CallUsage(
                "claude-sonnet-4-5", int(9000 * size), int(2500 * size), int(150_000 * size), cost=cost * size
            )
            report = Report(f"{team.run.id} {label} {minutes}", time.time() - 60 * minutes, usage=call)
            team.agents[label].unread_reports.append(report)


def _work(team):
    for key, (title, after) in _TASKS.items():
        text = f"{title}. Keep `query.parse()` as it is, and add tests."
        after = [team.tasks[it] for it in after]
        team.tasks[key] = (
            team.mail["lead"].client.call(TASK_ADD, run=OWN_RUN, title=title, text=text, after=after).id
        )
    team.finish("lexer", "lexer", {"query/lexer.py": _LEXER}, "One regular expression does it.")
    team.finish(
        "lexer", "grammar", {"GRAMMAR.md": "expression = term { operator term }\n"}, "See GRAMMAR.md."
    )
    for label, task in (("parser", "parser"), ("reporter", "errors"), ("fuzzer", "fuzz")):
        team.claim(label, task)
    commit = team.checkout("reporter").commit(
        {"query/errors.py": "# FIXME: columns\n"}, "Begin to report errors"
    )
    team.await_landing("reporter", landings.ask(team.mail["reporter"].client, OWN_RUN, NewLanding(commit)))
    parser = (
        "POWER = {'+': 1, '*': 2}\n\n\ndef parse(tokens, power=0):\n    return climb(iter(tokens), power)\n"
    )
    team.checkout("parser").commit({"query/parser.py": parser}, "Parse by precedence climbing")


def _talk(team):
    claim = "The old parser takes quadratic time on nested brackets."
    finding = team.send(
        "fuzzer",
        "finding",
        ["lead", "parser"],
        claim=claim,
        evidence="Depth 2,000 takes 9 s.",
        provenance="computed",
    )
    team.send("lead", "rank", ["parser"], re=finding, score=0.9, basis="Reproduced at depth 1,000.")
    asked = team.send("parser", "question", ["lead"], text="Should `a - b - c` group to the left?")
    team.send("lead", "answer", ["parser"], re=asked, text="Yes. Only `**` groups to the right.")
    team.send(
        "lexer", "handoff", ["parser"], path="GRAMMAR.md", status="ready", note="It covers every operator."
    )
    team.send("reporter", "question", ["lead"], text="Does a tab count as one column?")
    team.send(
        "lead", "note", ["operator"], text="The lexer and the grammar have **landed**. The parser is next."
    )


def _take_turns(team):
    lead, parser, reporter, fuzzer, lexer = team.agents.values()
    lead.finish("Eight tasks are on the list. I will review the parser once it is handed over.")
    lead.start_turn()
    parser.finish("Binary operators parse, and 41 of 44 tests pass. Unary minus is next.")
    parser.start_turn()
    reporter.finish("The check refused my landing for a leftover FIXME. I am fixing the columns first.")
    reporter.ask("Bash", "pip install wcwidth")
    fuzzer.fail("rate-limit", "429 Too many requests. Your limit resets in 40 minutes.")
    lexer.finish("The lexer and the grammar have landed. I am free for the next task.")
    for each in team.agents.values():
        each.settle()
