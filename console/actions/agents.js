// What an operator can do to one agent.

import { call, can, v1 } from "../core/api.js";
import { h } from "../core/dom.js";
import { relative } from "../core/words.js";
import { button } from "../parts/bits.js";
import { attempt, dialog } from "../parts/dialog.js";
import { check } from "../parts/fields.js";
import { called, isPresent, standing } from "../parts/people.js";

const post = (agent, verb, body = {}) => call("POST", v1(["agents", agent.name, verb]), body);
const outcome = (agent) =>
  `${called(agent.name)}: ${standing(agent)[1].toLowerCase()}. ${agent.waiting ?? agent.detail ?? ""}`;

/** The step that would get a stuck agent going again, if there is one. */
export function revival(agent, more) {
  const verb = { exited: "Resume", suspended: "Rebind" }[agent.state];
  return (
    verb &&
    can("launch") &&
    button(
      verb,
      attempt(() => post(agent, verb.toLowerCase()).then(outcome)),
      more,
    )
  );
}

export const renewal = (agent, more) =>
  can("launch") &&
  isPresent(agent) &&
  button(
    "Renew grant",
    attempt(async () => {
      const { grant } = await post(agent, "regrant");
      return `The grant of ${called(agent.name)} now depends on this session, and ends ${relative(grant.expires)}.`;
    }),
    more,
  );

export const clearing = (agent, more) =>
  can("launch") &&
  button(
    "Clear refusals",
    attempt(() => post(agent, "clear-rejects").then(() => `The refusals of ${called(agent.name)} are cleared.`)),
    more,
  );

export function ending(agent, more) {
  if (!isPresent(agent)) return null;
  if (agent.kind === "launched") return can("launch") && button("Stop", () => stop(agent), more);
  return can("admin") && button("Revoke", () => revoke(agent), more);
}

function stop(agent) {
  dialog({
    title: `Stop ${called(agent.name)}?`,
    body: [
      h(
        "p",
        "This ends its processes, sends what is in its outbox and cancels its unread mail. It cannot be resumed.",
      ),
      check(
        "Reject outbox items that wait",
        "reject",
        "Items that wait for capacity or a grant would otherwise hold the stop up.",
      ),
    ],
    action: "Stop agent",
    danger: true,
    submit: (form) => post(agent, "stop", { reject_waiting: form.has("reject") }).then(outcome),
  });
}

function revoke(agent) {
  dialog({
    title: `Revoke ${called(agent.name)}?`,
    body: h(
      "p",
      "This ends its tokens, cancels its unread mail and takes it out of the run. Its process goes on.",
    ),
    action: "Revoke agent",
    danger: true,
    submit: () => post(agent, "revoke").then(outcome),
  });
}
