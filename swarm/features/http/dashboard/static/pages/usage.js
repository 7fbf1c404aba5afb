// What was spent, by day and agent, and how many iterations tasks take.

import { ask } from "../api.js";
import { h } from "../dom.js";
import { cost, count, now, plural, sum } from "../format.js";
import { card, choice, empty, facts, table, tiles } from "../parts/basics.js";
import { chart, COLOURS } from "../parts/chart.js";

const PERIODS = ["7", "30", "90"];
const BUCKETS = [1, 2, 3, 5, 10, 20, 40, 80, Infinity];
const total = (rows, name) => sum(rows.map((row) => row[name]));
const isPriced = (rows) => rows.some((row) => row.cost != null);
const tokensOf = (rows) => total(rows, "input_tokens") + total(rows, "output_tokens");
const costOf = (rows) => (isPriced(rows) ? total(rows, "cost") : null);
const MEASURES = { cost: { of: costOf, format: cost }, tokens: { of: tokensOf, format: count } };
const COLUMNS = [
  { title: "Agent", cell: ([row]) => row.agent },
  { title: "Source", cell: ([row]) => h("span.title", row.source), kind: "wide" },
  { title: "Iterations", cell: (rows) => count(total(rows, "iterations")), kind: "minor number" },
  { title: "Tokens", cell: (rows) => count(tokensOf(rows)), kind: "number" },
  { title: "Cost", cell: (rows) => cost(costOf(rows)), kind: "number" },
];

export async function usagePage({ query }) {
  const days = PERIODS.includes(query.days) ? query.days : "30";
  const [rows, iterations] = await Promise.all([ask("usage", { days: Number(days) }), ask("dashboard.iterations")]);
  const measure = Object.hasOwn(MEASURES, query.measure) ? query.measure : isPriced(rows) ? "cost" : "tokens";
  const menus = [
    choice("measure", measure, [["cost", "Cost"], ["tokens", "Tokens"]]),
    choice("days", days, PERIODS.map((period) => [period, `${period} days`])),
  ];
  const sourceOf = (row) => `${row.agent} ${row.source}`;
  const sources = largestFirst(rows, sourceOf, MEASURES[measure]);
  const nothing = () => empty("Nothing was spent in this time.");
  const cached = total(rows, "cached_tokens") / (total(rows, "input_tokens") || 1);
  return [
    tiles({
      Cost: cost(costOf(rows)),
      Tokens: count(tokensOf(rows)),
      "Input from the cache": `${Math.round(100 * cached)}%`,
      Iterations: count(total(rows, "iterations")),
    }),
    card("Spend by day", menus, rows.length ? spendChart(rows, Number(days), MEASURES[measure]) : nothing()),
    h(".halves",
      iterationsCard(iterations),
      card("By agent and source", null, rows.length ? table(COLUMNS, sources, ([row]) => sourceOf(row)) : nothing())),
  ];
}

function largestFirst(rows, keyOf, measure) {
  return [...Map.groupBy(rows, keyOf).values()].sort((a, b) => measure.of(b) - measure.of(a));
}

function spendChart(rows, days, measure) {
  const groups = largestFirst(rows, (row) => row.agent, measure);
  const series = groups.map(([row]) => row.agent);
  if (groups.length > COLOURS) {
    groups.push(groups.splice(COLOURS - 1).flat());
    series.splice(COLOURS - 1, Infinity, "others");
  }
  const columns = Array.from({ length: days }, (_, index) => {
    const date = new Date((now() - (days - 1 - index) * 86400) * 1000);
    const day = date.toISOString().slice(0, 10);
    return {
      label: date.toLocaleDateString([], { month: "short", day: "numeric", timeZone: "UTC" }),
      values: groups.map((group) => measure.of(group.filter((row) => row.day === day)) ?? 0),
    };
  });
  return chart({ title: "Spend by day", series, columns, format: measure.format });
}

/** `counts` are pairs of a number of iterations and how many tasks took that many. */
function iterationsCard(counts) {
  const title = "Iterations per task";
  const tasksWithin = (least, most) => sum(counts.map(([took, tasks]) => (least <= took && took <= most ? tasks : 0)));
  const all = tasksWithin(1, Infinity);
  if (!all) return card(title, null, empty("No task has ended yet."));
  const columns = BUCKETS.map((most, index) => {
    const least = (BUCKETS[index - 1] ?? 0) + 1;
    const label = least === most ? `${most}` : most === Infinity ? `${least}+` : `${least}–${most}`;
    return { label, values: [tasksWithin(least, most)] };
  });
  const [median] = counts.find(([took]) => tasksWithin(1, took) >= all / 2);
  return card(title, facts(`latest ${plural(all, "task")}`, `median ${median}`),
    chart({ title, series: ["tasks"], columns, format: count }));
}
