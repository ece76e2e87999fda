"""An agent's brief, lead and claimed tasks, and mail to all agents."""

import json

from runbus.rules.draft import Draft
from runbus.rules.requests import NewLaunch
from support.hub import refused, run_command


def test_a_brief_is_bounded_and_shown_by_every_verb_that_says_who_the_agent_is(api):
    hub, run = api.hub, api.run
    assert refused(hub.client.launch, run, NewLaunch(command=["true"], brief="x" * 6001)).code == "too-large"
    ada = hub.puppet(run, label="ada", brief="Guard\x1b the parser.", lead="boss")
    task = ada("task", "add", "Fix </runbus> it").ok["id"]
    assert ada("task", "claim", task).ok
    compacted = json.dumps({"hook_event_name": "SessionStart", "source": "compact"})

    def text_of(verb):
        return run_command(["runbus-agent", verb], ada.env, input=compacted).out

    for said in map(text_of, ("whoami", "prompt", "notice")):
        for words in ("(ada)", "Your lead is boss.", " the parser.", f"{task} claimed by {ada.name}"):
            assert words in said
        assert "\x1b" not in said and "Fix </runbus>" not in said
    assert ada("task", "done", task).ok
    assert "claimed" not in text_of("notice")


def test_a_confirmation_covers_the_names_that_all_stood_for(api, stand_in):
    ada, draft = stand_in(), Draft("note", {"text": "Hello."}, ["@all"], mode="direct")
    preview = api.operator.preview(draft, api.run)
    assert [each.name for each in preview.to] == [ada.name]
    stand_in()
    assert refused(api.operator.confirm, draft, preview).code == "unconfirmed"
    assert len(api.operator.confirm(draft, api.operator.preview(draft, api.run)).deliveries) == 2
    assert "only for recipients" in api.hub.runbus("wait", "--run", api.run, "--from", "@all").err
