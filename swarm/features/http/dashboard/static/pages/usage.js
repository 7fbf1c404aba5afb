// What was spent, by day, agent, user and source, and how many iterations tasks take.
// A day is a UTC day, as it is for the daily caps.

import { ask, remembering } from "../api.js";
import { h } from "../dom.js";
import { cost, count, now, plural, sum } from "../format.js";
import { card, choice, empty, facts, table, tiles } from "../parts/basics.js";
import { chart, COLOURS, swatch } from "../parts/chart.js";
import { more } from "../parts/paging.js";
import { tabs } from "../parts/rows.js";
import { changed } from "../route.js";

const PERIODS = [7, 30, 90];
const LONGEST = Math.max(...PERIODS);
const DAY = 86400;
const FRESH_SECONDS = 10; // there is a row for each day, agent and user, so these answers can be large
const MOST_ROWS = 12;
const BUCKETS = [1, 2, 3, 5, 10, 20, 40, 80, Infinity];
const AMOUNTS = ["iterations", "input_tokens", "output_tokens", "cost"];
const total = (rows, name) => sum(rows.map((row) => row[name]));
const isPriced = (rows) => rows.some((row) => row.cost != null);
const tokensOf = (rows) => total(rows, "input_tokens") + total(rows, "output_tokens");
const costOf = (rows) => (isPriced(rows) ? total(rows, "cost") : null);
const MEASURES = {
  cost: { title: "Cost", of: costOf, format: cost },
  tokens: { title: "Tokens", of: tokensOf, format: count },
};
const dayOf = (time) => new Date(time * 1000).toISOString().slice(0, 10);
const labelOf = (day, weekday) =>
  new Date(day).toLocaleDateString([], { weekday, month: "short", day: "numeric", timeZone: "UTC" });
const remembered = remembering();

export async function usagePage({ query }) {
  const length = PERIODS.find((each) => each === Number(query.days)) ?? 30;
  const key = `${length} ${Math.floor(now() / FRESH_SECONDS)}`;
  const [all, ofUsers, iterations] = await remembered(key, () =>
    Promise.all([
      ask("usage", { days: LONGEST }),
      ask("usage", { days: length, by_user: true }),
      ask("dashboard.iterations"),
    ]));
  const days = Array.from({ length }, (_, index) => dayOf(now() - (length - 1 - index) * DAY));
  const day = days.find((each) => each === query.day);
  const inPeriod = all.filter((row) => row.day >= days[0]);
  const shown = (rows) => rows.filter((row) => (day ? row.day === day : row.day >= days[0]));
  const rows = shown(all);
  const measure = MEASURES[Object.hasOwn(MEASURES, query.measure) ? query.measure : isPriced(all) ? "cost" : "tokens"];
  const cached = total(rows, "cached_tokens") / (total(rows, "input_tokens") || 1);
  const colours = coloursOf(all);
  const totals = (name, rows, label) => totalsCard(name, rows, measure, query.all === name, label);
  return [
    toolbar(days, day, measure),
    tiles({
      Cost: cost(costOf(rows)),
      Tokens: count(tokensOf(rows)),
      "Input from the cache": `${Math.round(100 * cached)}%`,
      Iterations: count(total(rows, "iterations")),
    }),
    card("By day", facts(aboutDays()),
      inPeriod.length ? spendChart(inPeriod, days, day, measure, colours) : empty("Nothing was spent in this time.")),
    h(".halves",
      totals("agent", rows, (agent) => [swatch(colours.get(agent)), agent]),
      totals("user", withNobodys(shown(ofUsers), rows), (user) => user ?? h("i", "no user"))),
    h(".halves", totals("source", rows, (source) => source), iterationsCard(iterations)),
  ];
}

function toolbar(days, day, measure) {
  const named = (each) => [each, `${labelOf(each, "short")}${each === days.at(-1) ? " (today)" : ""}`];
  return h(".toolbar",
    tabs("Period", PERIODS.map((length) => [`${length} days`, { days: length }]), `${days.length} days`),
    tabs("Measure", Object.entries(MEASURES).map(([name, { title }]) => [title, { measure: name }]), measure.title),
    h("label", "Figures for",
      choice("day", day ?? "", [["", `all ${days.length} days`], ...days.toReversed().map(named)])));
}

function aboutDays() {
  const midnight = new Date(dayOf(now()));
  const here = `: each begins at ${midnight.toLocaleTimeString([], { hour: "numeric", minute: "2-digit" })} your time`;
  return `UTC days, as daily caps count them${midnight.getTimezoneOffset() ? here : ""}`;
}

function largestFirst(rows, name, measure) {
  return [...Map.groupBy(rows, (row) => row[name])].sort(([, a], [, b]) => measure.of(b) - measure.of(a));
}

/**
 * The busiest agents of the longest period have the colours, so neither the period nor the measure moves one.
 * Nor does a new agent: each takes the first free colour from a place that its name gives, and the oldest go first.
 */
function coloursOf(all) {
  const busiest = largestFirst(all, "agent", MEASURES.tokens).slice(0, COLOURS);
  const seniority = ([agent, rows]) => `${rows.map((row) => row.day).sort()[0]} ${agent}`;
  const colours = new Map();
  for (const [agent] of busiest.sort((a, b) => (seniority(a) < seniority(b) ? -1 : 1))) {
    let colour = sum([...agent].map((letter) => letter.codePointAt(0))) % COLOURS;
    while ([...colours.values()].includes(colour)) colour = (colour + 1) % COLOURS;
    colours.set(agent, colour);
  }
  return colours;
}

function spendChart(rows, days, chosen, measure, colours) {
  const groups = Map.groupBy(rows, (row) => colours.get(row.agent));
  const every = [...[...colours].map(([name, colour]) => ({ name, colour })), { name: "others" }];
  const series = every.filter(({ colour }) => groups.has(colour));
  const columns = days.map((day) => ({
    label: labelOf(day),
    values: series.map(({ colour }) => measure.of(groups.get(colour).filter((row) => row.day === day)) ?? 0),
    href: changed({ day: day === chosen ? null : day }),
    chosen: day === chosen,
  }));
  return chart({ title: `${measure.title} by day`, series, columns, format: measure.format });
}

/** Adds a row for what the tasks with no user have spent. */
function withNobodys(ofUsers, rows) {
  const rest = Object.fromEntries(AMOUNTS.map((name) => [name, Math.max(0, total(rows, name) - total(ofUsers, name))]));
  const rounded = isPriced(rows) ? Number(rest.cost.toFixed(9)) : null;
  return tokensOf([rest]) ? [...ofUsers, { ...rest, user: null, cost: rounded }] : ofUsers;
}

function totalsCard(name, rows, measure, isWhole, label) {
  const groups = largestFirst(rows, name, measure);
  const shown = isWhole ? groups : groups.slice(0, MOST_ROWS);
  const columns = [
    { title: name[0].toUpperCase() + name.slice(1), cell: ([key]) => label(key), kind: "wide wraps" },
    { title: "Iterations", cell: ([, rows]) => count(total(rows, "iterations")), kind: "number" },
    { title: "Tokens", cell: ([, rows]) => count(tokensOf(rows)), kind: "number" },
    { title: "Cost", cell: ([, rows]) => cost(costOf(rows)), kind: "number" },
  ];
  return card(`By ${name}`, null,
    groups.length ? h(".totals", table(columns, shown, ([key]) => key)) : empty("Nothing was spent."),
    shown.length < groups.length && more(`All ${groups.length}`, { all: name }));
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
    chart({ title, series: [{ name: "tasks" }], columns, format: count }));
}
