// How much of each cap a run has spent.

import { h } from "../dom.js";
import { cost, count, duration, percent } from "../format.js";

const MEASURES = { iterations: count, tokens: count, cost, seconds: duration };
const NEARLY_SPENT = 0.8;

export function budgetBars({ budget, spent, tree }) {
  const capped = Object.keys(MEASURES).filter((measure) => budget[measure]);
  return h(".budgets", capped.map((measure) => bar(measure, spent[measure], budget[measure], tree.runs > 1)));
}

function bar(measure, spent, cap, hasChildren) {
  const [format, share] = [MEASURES[measure], Math.min(1, spent / cap)];
  const meter = { role: "meter", "aria-label": measure, "aria-valuenow": spent, "aria-valuemax": cap };
  return h(share < NEARLY_SPENT ? ".budget" : ".budget.high", meter,
    h("span", measure === "seconds" ? "time" : hasChildren && measure !== "iterations" ? `own ${measure}` : measure),
    h("span", `${format(spent)} / ${format(cap)}`),
    h(".track", h("i", { style: { width: percent(share) } })));
}
