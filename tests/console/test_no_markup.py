"""Whatever an agent writes, wherever the console shows it, it makes no markup and no request."""

import re
from dataclasses import replace
from itertools import count
from urllib.parse import urlsplit

from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from runbus.cli.commands.console import sign_in_link
from runbus.rules.draft import Draft
from runbus.rules.link.reports import Question
from runbus.rules.operations.tasks import TASK_ADD
from support.hub import note
from support.waiting import until

# Each names `canary`, at the test's own hub.
MARKUP = [
    "<img src=/canary onerror=alert(1)>",
    "<canary>",
    '"><a href=/canary canary>',
    "![a](HUB/canary)",
    "[a](javascript:alert('canary'))",
    "[a](HUB/canary)",
    "<script src=/canary></script>",
    "' canary='",
    "<style>@import '/canary'</style>",
    "<svg onload=alert(1)><image href=/canary>",
    "<iframe src=/canary>",
    "[a](JaVa&#83;cript:canary)",
    "[a](data:text/html,canary)",
    "<HUB/canary>",
    '[a](HUB/canary"canary=")',
    "![a][b]\n\n[b]: /canary",
    "\x1b]8;;HUB/canary\x1b\\a",
    "\x1b[38;2;1;2;url(/canary)m",
    "&lt;canary&gt;",
]
GLUE = [
    "\n",
    "\r\n",
    "\n\n",
    " ",
    "`",
    "**",
    "\n```",
    "\n```html\n",
    "\n> ",
    "\n- ",
    "\n|a|\n|-|\n|",
    "\x1b[31m",
]
TEXTS = st.lists(
    st.sampled_from(MARKUP)
    | st.sampled_from(GLUE)
    | st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=3),
    min_size=3,
    max_size=12,
).map("".join)

# The elements that the console would not have made itself.
FOREIGN = """() =>
[...document.body.querySelectorAll(':not([src="console/icon.svg"])')].filter((it) => {
    const to = it.getAttribute("href");
    const told = it.textContent === to || it.nextSibling?.textContent === ` (${to})`;
    return it.matches("canary, img, image, script, style, link, iframe, object, embed, meta, base, [src]")
        || it.getAttributeNames().some((name) => /^on|canary/.test(name))
        || /canary/.test(`${it.getAttribute("class")} ${it.getAttribute("style")}`)
        || (to !== null && !to.startsWith("#") && !(/^https?:/.test(to) && told));
}).map((it) => it.outerHTML)"""


def test_no_text_makes_markup_or_a_request(api, stand_in, clone, visit, tmp_path):
    run = api.use_repository(clone).id
    ada, scout = api.hub.puppet(run, workspace=str(clone.path)), stand_in("scout")
    (tmp_path / "file").write_text("file")
    (file,) = api.operator.attach(str(tmp_path / "file"))
    page, requests, numbers = visit(sign_in_link(api.operator)), [], count()
    page.context.on("request", lambda request: requests.append(urlsplit(request.url).path))

    def check(place, mark):
        page.goto(f"{api.hub.url}/#/{place}")
        expect(page.get_by_role("main")).to_contain_text(mark)
        assert page.evaluate(FOREIGN) == []
        assert [it for it in requests if "canary" in it or not it.startswith(("/v1/", "/console/"))] == []

    @settings(max_examples=3, deadline=None, derandomize=True, database=None, phases=list(Phase)[:3])
    @given(st.lists(TEXTS, min_size=8, max_size=8))
    @example(["\n\n".join(MARKUP), *MARKUP[:7]])
    def holds(drawn):
        mark = f"mark{next(numbers)}"
        texts = [each.replace("HUB", api.hub.url) for each in drawn]
        lines = [
            "".join(filter(str.isprintable, each)).encode()[:150].decode(errors="ignore") for each in texts
        ]
        text, line = "\n\n".join(texts), " ".join(lines[1:4])[:60].strip() or "x"

        files = [replace(file, name=f"{index}{each}") for index, each in enumerate(lines)]
        first = api.operator.send(
            note(text, "operator", ada.name, subject=f"{mark} {line}", attachments=files), run
        )
        for each in texts:
            body = {
                "claim": f"a {each}",
                "evidence": f"{each}.",
                "refs": [f"a {each}"],
                "provenance": "computed",
            }
            api.operator.send(Draft("finding", body, ["operator"], reply_to=first.id), run)
        clone.commit(
            {line.replace("/", "|") + "_": f"{mark}code {text}"}, f"{mark}commit {' '.join(lines[:2])}"
        )
        assert ada(
            "send", "--to", "operator", "--reply-to", first.id, "--commit", "HEAD", ".", cwd=clone.path
        ).ok
        task = api.operator.call(TASK_ADD, run=run, title=f"{mark}title {line}", text=f"{mark}text\n\n{text}")
        scout.ask(line, f"{mark}asked {text}")
        scout.ask("Ask", "", [Question(f"{mark}question {text}", [f"a{each}" for each in lines[:3]])])
        until(lambda: sum(mark in repr(each) for each in api.operator.approvals(run)) == 2)

        check(f"runs/{run}/threads/{first.id}", f"{mark}commit")
        # A text with no tree yet is drawn plain, which would prove less.
        expect(page.locator(".content > .text:not(.formatted)", has_text=re.compile("\n"))).to_have_count(0)
        check(f"runs/{run}/threads/{first.id}", f"{mark}commit")
        check(f"runs/{run}/tasks/{task.id}", f"{mark}text")
        check("", f"{mark}question")
        check(f"runs/{run}/tasks", f"{mark}title")
        check(f"runs/{run}/changes?commit={clone.head}", f"{mark}code")
        check(f"approvals/{next(it.id for it in api.operator.approvals(run) if mark in repr(it))}", mark)
        scout.finish(f"{mark}words {text}")
        check(f"runs/{run}/agents/{scout.name}", f"{mark}words")
        check(f"runs/{run}", f"{mark}words")

    holds()
