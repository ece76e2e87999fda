// The newest snapshot, and the schedule.

import { h } from "../core/dom.js";
import { need } from "../core/live.js";
import { bytes, count, number } from "../core/words.js";
import { empty, facts, panel, when } from "../parts/bits.js";

export function snapshots() {
  const [{ snapshot: newest }, { snapshots: schedule, file }] = need(
    { path: "v1/status", pace: 10_000 },
    { path: "v1/settings", pace: 10_000 },
  );
  return [
    panel(
      "Newest snapshot",
      null,
      newest
        ? facts({
            Taken: when(newest.taken),
            Folder: h("code", newest.path),
            Holds: `${count(newest.messages, "message")}, ${bytes(newest.size)}`,
            "Left out": newest.left_out.length > 0 && count(newest.left_out.length, "damaged file"),
          })
        : empty("No snapshot yet", "Take one on the controller with `runbus snapshot --output DIR`."),
    ),
    panel(
      "Schedule",
      null,
      schedule.folder
        ? facts({
            Every: count(schedule.every_hours, "hour"),
            Folder: h("code", schedule.folder),
            Keeps: `The newest ${number(schedule.keep)}`,
          })
        : empty("No schedule", `Set \`folder\` under \`[snapshots]\` in \`${file}\`, and restart the controller.`),
    ),
  ];
}
