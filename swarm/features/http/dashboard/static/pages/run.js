// One run: its answer, what it waits for, and its waterfall.

import { ask, remembering } from "../api.js";
import { h } from "../dom.js";
import { cost, count, date, duration, plural } from "../format.js";
import { answerOf, reasonOf } from "../parts/answer.js";
import { badge, card, facts } from "../parts/basics.js";
import { budgetBars } from "../parts/budget.js";
import { cancelButton, causeOf, flags, resumeButton } from "../parts/control.js";
import { attachedFiles } from "../parts/files.js";
import { forkLink } from "../parts/fork.js";
import { inspector } from "../parts/inspector.js";
import { requestsOf, settledRow } from "../parts/requests.js";
import { stepsOf, timeSplit, waterfall } from "../parts/waterfall.js";
import { changed, conversationLink, runLink } from "../route.js";

const HINT_CHARS = 300;
const WARNINGS = { outcome_unknown: "outcome unknown", approval_denied: "denied", approval_expired: "expired" };
const remembered = remembering();
let isStill = false; // every step had ended at the last look. A cancelled run ends a moment before its children

export async function runPage({ id, query }) {
  const [run, requests] = await Promise.all([ask("dashboard.run", { id }), requestsOf({ id })]);
  const key = run.finished && isStill ? `${id} ${run.finished}` : null;
  const trace = remembered(key, () => ask("observe.trace", { id, chars: HINT_CHARS }));
  const [steps, answer] = await Promise.all([trace.then((span) => stepsOf(span)), answerOf(run, !run.finished)]);
  isStill = steps.every(({ span }) => span.end);
  const selected = steps.find(({ span }) => span.id === query.span);
  const settled = requests.withoutCard;
  return [
    summary(run, steps[0].span),
    requests.cards,
    answer && card("Answer", null, answer),
    run.warnings.length > 0 && card("Warnings", null, run.warnings.map(warning(steps))),
    h(".trace", { "data-key": "trace" },
      card("Steps", timeSplit(steps[0].span), waterfall(steps, selected)),
      selected && (await inspector(selected))),
    settled.length > 0 && card("Settled requests", null, settled.map(settledRow)),
  ];
}

function summary(run, span) {
  const { tree } = run;
  const conversation = !run.parent && h("a.button", { href: conversationLink(run.id) }, "Conversation");
  return h("section.card.summary", { "data-key": "summary" },
    h(".heading",
      badge(run.status),
      h("h1", run.prompt),
      h(".actions", conversation, resumeButton(run), cancelButton(run))),
    h(".about",
      facts(
        h("code", run.id),
        run.agent,
        run.user && `for ${run.user}`,
        run.parent ? h("a", { href: runLink(run.parent) }, "its parent") : `from ${run.source}`,
        forkLink(run.forked_from),
        !run.session.endsWith(run.id) && ["session ", h("code", run.session)],
        run.prompt.endsWith("…") && h("a", { href: changed({ span: span.id }) }, "the whole task")),
      facts(
        date(run.created),
        run.finished && `took ${duration(run.finished - run.created)}`,
        `${count(tree.tokens)} tokens${tree.runs > 1 ? ` in ${plural(tree.runs, "run")}` : ""}`,
        tree.cost != null && `cost ${cost(tree.cost)}`,
        causeOf(run))),
    budgetBars(run),
    attachedFiles(run.attached),
    flags(run),
    reasonOf(run));
}

const warning = (steps) => ({ kind, run, call, tool, detail }) => {
  const step = steps.find((each) => each.run === run && each.span.call === call);
  return h("p.outcome", badge(WARNINGS[kind] ?? kind), " ",
    step ? h("a", { href: changed({ span: step.span.id }) }, tool) : tool, `: ${detail}`);
};
