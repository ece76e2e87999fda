// Escapes control and invisible characters, as the command line does. The tables are those of rules/text/invisible.py.

const r = String.raw;
// Controls and line separators.
const UNSAFE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;
const INVISIBLE = [
  r`\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164`,
  r`\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\u{13430}-\u{1343f}\u{1bca0}-\u{1bca3}\u{1d173}-\u{1d17a}`,
  r`\u{e0000}-\u{e0fff}`,
].join("");
const EMOJI = r`[\u00a9\u00ae\u203c\u2049\u2122\u2139\u2194-\u2bff\u3030\u303d\u3297\u3299\u{1f000}-\u{1faff}]`;
const RIGHT_TO_LEFT = r`\u0590-\u061b\u061d-\u08ff\ufb1d-\ufdff\ufe70-\ufefc`;
const UNSPACED = r`\u0e00-\u109f\u1780-\u17b3\u17b6-\u17ff`;
const JOINING = r`[${RIGHT_TO_LEFT}${UNSPACED}\u0900-\u0dff\u1820-\u18aa]`;
const tags = (text) => String.fromCodePoint(...[...text].map((each) => 0xe0000 + each.charCodeAt(0)));

// Where an invisible character is part of an emoji or of a script's spelling, and so is left alone.
const NEEDED = [
  r`\u{1f3f4}(?:${["gbeng", "gbsct", "gbwls"].map(tags).join("|")})\u{e007f}`,
  r`(?<=${EMOJI})(?:\ufe0f?\u200d(?=${EMOJI})|[\ufe0e\ufe0f])`,
  r`(?<=[0-9#*])\ufe0f(?=\u20e3)`,
  r`(?<=[\u3400-\u9fff\uf900-\ufaff\u{20000}-\u{323af}])[\ufe00-\ufe02\u{e0100}-\u{e010f}]`,
  r`(?<=[\u1820-\u18aa])[\u180b-\u180f]`,
  r`(?<=${JOINING})[\u200c\u200d]`,
  r`(?<![${INVISIBLE}])[\u200c\u200d](?=${JOINING})`,
  r`(?<=[${UNSPACED}])\u200b`,
  r`(?<=[${RIGHT_TO_LEFT}])[\u061c\u200e\u200f]`,
];
const ANY = new RegExp(`[${INVISIBLE}]`, "u");
const EACH = new RegExp([...NEEDED, `([${INVISIBLE}])`].join("|"), "gu");

export const escaped = (text) =>
  text.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);

export function printable(value) {
  const text = String(value).replace(UNSAFE, escaped);
  return ANY.test(text) ? text.replace(EACH, (found, hidden) => (hidden ? escaped(hidden) : found)) : text;
}
