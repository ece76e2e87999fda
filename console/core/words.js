// Numbers and times, as people say them.

const NUMBERS = new Intl.NumberFormat("en");
const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
];

export const number = (value) => NUMBERS.format(value);
export const count = (value, noun, plural = `${noun}s`) => `${number(value)} ${value === 1 ? noun : plural}`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const sum = (values) => values.reduce((total, each) => total + each, 0);

export function bytes(size) {
  const power = [3, 2, 1].find((each) => size >= 1024 ** each);
  return power ? `${(size / 1024 ** power).toFixed(1)} ${"KMG"[power - 1]}iB` : count(size, "byte");
}

export const local = (time) =>
  new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

export function relative(time) {
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  if (Number.isNaN(seconds)) return time; // imported history may use forms of ISO 8601 that browsers do not
  const unit = UNITS.find(([, size]) => Math.abs(seconds) >= size);
  if (!unit) return "just now";
  const span = `${Math.round(Math.abs(seconds) / unit[1])} ${unit[0]}`;
  return seconds > 0 ? `${span} ago` : `in ${span}`;
}
