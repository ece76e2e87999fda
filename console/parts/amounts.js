// Tokens and estimated cost, in words and against a cap. An unknown cost is never shown as zero.

import { vocabulary } from "../core/api.js";
import { sum } from "../core/words.js";
import { meter } from "./bits.js";

const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const DOLLARS = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });

export const short = (tokens) => SHORT.format(tokens);
export const dollars = (amount) => (amount > 0 && amount < 0.01 ? "< $0.01" : DOLLARS.format(amount));
/** A cost that leaves out some calls, being `partly` known, ends in a plus. */
export const estimate = (cost, partly) => (cost === null ? "unknown" : dollars(cost) + (partly ? "+" : ""));

/** Adds up rows of usage, each of one agent and model. */
export const tokensOf = (rows) => sum(rows.map((it) => it.input + it.output + it.cache_read + it.cache_write));
export function costOf(rows, unknown = "unknown") {
  if (rows.every((it) => it.cost === null)) return unknown;
  return estimate(sum(rows.map((it) => it.cost ?? 0)), rows.some((it) => it.unpriced_calls));
}

export const capMeter = (used, cap) =>
  cap !== null &&
  used !== null &&
  meter(used / cap, used >= cap ? "bad" : used >= vocabulary.warn_from * cap && "warn");
