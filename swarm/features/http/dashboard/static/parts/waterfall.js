// A run's steps, and those of its children, along one time axis.

import { h } from "../dom.js";
import { duration, now, percent } from "../format.js";
import { changed, refresh } from "../route.js";

const STEPS_SHOWN_UNFOLDED = 400; // a larger tree starts with its children folded
const TIMES = { queue: "queue", model: "model", tools: "tool", waiting: "wait" };
const toggled = new Map();

/** Every span as a step: with its run, iteration and depth, and the runs above it. An iteration gives its parts. */
export function stepsOf(span, { run, iteration, depth = 0, above = [] } = {}) {
  if (span.kind === "iteration") {
    return span.children.flatMap((child) => stepsOf(child, { run, iteration: span.iteration, depth, above }));
  }
  const isRun = span.kind === "run";
  const step = { span, run: isRun ? span.run : run, iteration: isRun ? null : iteration, depth, above };
  const within = { ...step, depth: depth + 1, above: isRun && depth ? [...above, span.id] : above };
  return [step, ...span.children.flatMap((child) => stepsOf(child, within))];
}

export function nameOf({ span, iteration }) {
  if (span.kind === "model") return iteration ? `iteration ${iteration}` : (span.purpose ?? "model");
  return span.kind === "wait" ? `wait for ${span.name}` : span.name;
}

export function waterfall(steps, selected) {
  const start = steps[0].span.start;
  const end = steps.reduce((latest, { span }) => Math.max(latest, span.end ?? now()), start + 0.001);
  const isOpen = (id) => toggled.get(id) ?? (steps.length <= STEPS_SHOWN_UNFOLDED || !!selected?.above.includes(id));
  const place = (time) => (time - start) / (end - start);
  const ticks = [0, 0.5, 1].map((share) => h("span", share ? duration(share * (end - start)) : "0"));
  return h(".waterfall",
    h(".axis", h(".ticks", ticks)),
    steps.filter(({ above }) => above.every(isOpen)).map((step) => row(step, place, step === selected, isOpen)));
}

/** Where a run's own time went. It is also the key to the waterfall's colours. */
export function timeSplit({ time }) {
  const entry = ([part, kind]) => h("span", { "data-kind": kind }, h("i.swatch"), `${part} ${duration(time[part])}`);
  return h(".legend", Object.entries(TIMES).map(entry));
}

function row(step, place, isSelected, isOpen) {
  const { span, depth } = step;
  const end = span.end ?? now();
  const hasFailed = Boolean(span.fault) || ["failed", "exhausted"].includes(span.status);
  const extent = { "--from": percent(place(span.start)), width: percent(place(end) - place(span.start)) };
  return h(".step", { "data-key": span.id, "data-kind": hasFailed ? "fault" : span.kind, style: { "--depth": depth } },
    span.kind === "run" && depth > 0 && folder(span.id, isOpen(span.id)),
    h("a", { href: changed({ span: span.id }), "aria-current": isSelected && "true" },
      h("span.name", h("i.swatch"), h("b", nameOf(step)), h("span", hintOf(span))),
      h("span.lane", h(span.end ? "i" : "i.live", { style: extent })),
      h("span.took", duration(end - span.start))));
}

function hintOf(span) {
  if (span.kind === "tool") return [span.fault, valuesIn(span.input)].filter(Boolean).join(": ");
  if (span.kind === "model" && span.fault) return span.fault === "cancelled" ? span.fault : `failed: ${span.output}`;
  return span.fault ?? (["model", "wait"].includes(span.kind) ? span.output : span.input);
}

/** A call's arguments without their names. They may be cut short, or not be JSON at all. */
function valuesIn(text) {
  try {
    return Object.values(JSON.parse(text)).map((each) => (each?.trim ? each : JSON.stringify(each))).join(" · ");
  } catch {
    return text;
  }
}

function folder(id, isOpen) {
  const onclick = () => {
    toggled.set(id, !isOpen);
    refresh();
  };
  return h("button.folder", { "aria-label": "Steps of this child", "aria-expanded": String(isOpen), onclick }, "›");
}
