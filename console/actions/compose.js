// Writing a message. A direct one is first shown exactly as the hub would store it.

import { call, refusal, session, v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { count } from "../core/words.js";
import { facts } from "../parts/bits.js";
import { content } from "../parts/bodies.js";
import { dialog } from "../parts/dialog.js";
import { area, check, input, more, row, select, swapFields } from "../parts/fields.js";
import { filePicker, fileNames } from "../parts/file-picker.js";
import { agentStatus, called, learnNames, takesMail } from "../parts/people.js";

const required = true;
const FRACTION = { type: "number", min: 0, max: 1, step: "any" };
const text = () => area("Text", "body.text", { required, rows: 6 });
const target = (label, value) =>
  input(label, "body.re", { required, value, class: "mono", placeholder: "A message's id" });

const FIELDS = {
  note: text,
  question: text,
  answer: (re) => [text(), target("Answers", re)],
  finding: () => [
    area("Claim", "body.claim", { required, rows: 2 }),
    area("Evidence", "body.evidence", { rows: 2 }),
    row(
      select("Provenance", "body.provenance", ["testimony", "recalled", "fetched", "computed"]),
      input("Confidence, 0 to 1", "body.confidence", FRACTION),
    ),
    area("References", "body.refs", { rows: 2, hint: "One a line." }),
  ],
  rank: (re) => [
    row(input("Score, 0 to 1", "body.score", { required, ...FRACTION }), target("Ranks", re)),
    area("Basis", "body.basis", { required }),
  ],
  handoff: () => [
    row(
      input("Path", "body.path", { required, class: "mono" }),
      select("Status", "body.status", ["ready", "draft", "blocked"]),
    ),
    area("Note", "body.note"),
  ],
  cost: () =>
    row(input("Consumed", "body.consumed", { required }), input("Produced", "body.produced", { required })),
};
const READERS = { score: Number, confidence: Number, refs: (lines) => lines.split(/\r?\n/).filter(Boolean) };

/** Opens the form for a new message. `about` is the message to reply to. */
export async function compose(runId, { about, type = "note", to = replyAudience(about) } = {}) {
  const { run, agents, operators } = await call("GET", v1(["runs", runId, "summary"]));
  learnNames(agents);
  const here = agents.filter(takesMail).map((agent) => agent.name);
  const gone = agents.map((agent) => agent.name).filter((name) => !here.includes(name));
  const wanted = to;
  to = wanted.filter((name) => !gone.includes(name));
  // With its author gone, a rank or a question's answer is for the record, so it starts out to its writer.
  if (about && !to.length && (type === "rank" || about.type === "question")) to = [session.me.name];
  const left = wanted.filter((name) => gone.includes(name));
  const names = [...new Set([...here, ...operators, ...to, ...(here.length > 1 ? ["@all"] : [])])];
  const canWake = (name) => agents.some((agent) => agent.name === name && agent.direct);
  const wakes = Boolean(about) && type !== "rank" && run.wakes.by_default && to.length > 0 && to.every(canWake);
  const key = crypto.randomUUID();
  const files = filePicker();
  const fields = h("div.fields", FIELDS[type](about?.id));
  if (to.length) fields.querySelector("input, textarea").autofocus = true;
  const forms = { [type]: [...fields.children] };
  const retype = ({ target: { value } }) =>
    swapFields(fields, (forms[value] ??= [FIELDS[value](about?.id)].flat()));

  dialog({
    title: about ? `Reply to ${about.id}` : `New message in ${run.name}`,
    body: [
      about && h("div.quoted.excerpt", content(about)),
      picker("To", "to", names, to),
      left.length > 0 && h("p.note", `No longer taking mail: ${left.map(called).join(", ")}.`),
      row(
        select("Type", "type", Object.keys(FIELDS), { value: type, onchange: retype }),
        input("Subject", "subject", { spellcheck: "true" }),
      ),
      fields,
      files.element,
      more(
        "More recipients",
        input("Also to", "others", { hint: "Names or name@hub, with spaces between." }),
        picker("Cc", "cc", names, []),
      ),
      check(
        "Direct",
        "direct",
        "Hands it to their runtimes, which can start a turn. You see it once more before it goes.",
        { checked: wakes },
      ),
    ],
    action: "Send",
    async submit(form) {
      const draft = { ...read(form), reply_to: about?.id, attachments: await files.uploaded() };
      if (!form.has("direct")) return send(run.id, draft, key);
      draft.mode = "direct";
      return confirmDirect(draft, await call("POST", v1(["runs", run.id, "previews"]), draft, key));
    },
  });
}

function replyAudience(about) {
  if (!about) return [];
  return about.agent === session.me.name ? about.to : [about.agent];
}

const picker = (legend, name, names, chosen) =>
  h(
    "fieldset.picker",
    h("legend", legend),
    names.map((value) =>
      h(
        "label",
        { title: value },
        h("input", { type: "checkbox", name, value, checked: chosen.includes(value) }),
        called(value),
      ),
    ),
  );

/** Reads the recipients. `to` is never empty, or the hub would address a reply to its author, ticked or not. */
function audience(form) {
  const others = form.get("others").split(/[\s,]+/);
  const [to, cc] = [[...form.getAll("to"), ...others.filter(Boolean)], form.getAll("cc")];
  if (!to.length && !cc.length) throw refusal("invalid", "The message has no recipient. Tick at least one.", "to");
  return to.length ? { to, cc } : { to: cc, cc: [] };
}

function read(form) {
  const filled = [...form].filter(([name, value]) => name.startsWith("body.") && value);
  const body = filled.map(([name, value]) => [name.slice("body.".length), value]);
  return {
    ...audience(form),
    type: form.get("type"),
    subject: form.get("subject") || null,
    body: Object.fromEntries(body.map(([name, value]) => [name, (READERS[name] ?? String)(value)])),
  };
}

async function send(run, draft, key, confirmation) {
  const sent = await call("POST", v1(["runs", run, "messages"], { confirmation }), draft, key);
  const warnings = sent.deliveries.filter((it) => it.warning).map((it) => ` ${called(it.to)} ${it.warning}.`);
  return `Sent ${sent.id} to ${count(sent.deliveries.length, "recipient")}.${warnings.join("")}`;
}

function confirmDirect(draft, preview) {
  const hold = ({ name }) => preview.held[name] && h("span.note", `Its wake is held, since ${preview.held[name]}.`);
  const allHeld = [...preview.to, ...preview.cc].every(({ name }) => preview.held[name]);
  const listed = (agents) =>
    agents.length &&
    agents.map((agent) =>
      h("div.line", h("b", agent.name), agent.label && h("span.note", agent.label), agentStatus(agent), hold(agent)),
    );
  const fields = Object.entries(preview.body).map(([name, value]) => [
    name,
    h("p.text", [value].flat().join("\n")),
  ]);
  return dialog({
    title: "Send this direct?",
    body: [
      allHeld
        ? "It goes to their inboxes now, and starts no turn while its wake is held."
        : "It goes into their sessions, and can start a turn.",
      facts({ To: listed(preview.to), Cc: listed(preview.cc), Type: preview.type, Subject: preview.subject }),
      h("div.quoted", facts(Object.fromEntries(fields))),
      fileNames(draft.attachments),
    ],
    action: "Send direct",
    dismiss: "Back",
    danger: true,
    submit: () => send(preview.run, draft, preview.key, preview.confirmation),
  });
}
