// One run: its result, what it waits for, and its waterfall.

import { ask, remembering } from "../api.js";
import { h } from "../dom.js";
import { cost, count, plural, sum } from "../format.js";
import { badge, card, facts, moment } from "../parts/basics.js";
import { budgetBars } from "../parts/budget.js";
import { cancelButton, holdOf, resumeButton } from "../parts/control.js";
import { inspector } from "../parts/inspector.js";
import { requestCards } from "../parts/requests.js";
import { stepsOf, timeSplit, waterfall } from "../parts/waterfall.js";
import { runLink } from "../route.js";

const HINT_CHARS = 300;
const remembered = remembering();
let isStill = false; // every step had ended at the last look. A cancelled run ends a moment before its children

export async function runPage({ id, query }) {
  const [run, requests] = await Promise.all([ask("dashboard.run", { id }), requestCards(id)]);
  const key = run.finished && isStill ? `${id} ${run.finished}` : null;
  const steps = stepsOf(await remembered(key, () => ask("observe.trace", { id, chars: HINT_CHARS })));
  isStill = steps.every(({ span }) => span.end);
  const selected = steps.find(({ span }) => span.id === query.span);
  return [
    summary(run, steps.map(({ span }) => span).filter(({ kind }) => kind === "run")),
    requests,
    h(".trace", { "data-key": "trace" },
      card("Steps", timeSplit(steps[0].span), waterfall(steps, selected)),
      selected && (await inspector(selected))),
    run.output && card("Result", null, h("pre.prose", run.output)),
  ];
}

function summary(run, family) {
  const tokens = sum(family.map(({ tokens }) => tokens.input + tokens.output));
  const isPriced = family.some((span) => span.cost != null);
  return h("section.card.summary", { "data-key": "summary" },
    h(".heading", badge(run.status), h("h1", run.prompt), h(".actions", resumeButton(run), cancelButton(run))),
    facts(
      h("code", run.id),
      run.agent,
      run.parent ? h("a", { href: runLink(run.parent) }, "its parent") : run.source,
      moment(run.created),
      `${count(tokens)} tokens${family.length > 1 ? ` in ${plural(family.length, "run")}` : ""}`,
      isPriced && `cost ${cost(sum(family.map((span) => span.cost)))}`,
      holdOf(run)),
    budgetBars(run),
    run.reason && h("p.complaint", run.reason));
}
