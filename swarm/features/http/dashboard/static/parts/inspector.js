// One step in full. For a turn of the model, that is the request as the model got it.

import { ask, may, remembering } from "../api.js";
import { h } from "../dom.js";
import { cost, count, duration, now, plural } from "../format.js";
import { wordsFor } from "../problems.js";
import { changed, go, runLink } from "../route.js";
import { facts } from "./basics.js";
import { forkForm } from "./fork.js";
import { callText, messagesOf } from "./messages.js";
import { nameOf } from "./waterfall.js";

const remembered = remembering();

export async function inspector(step) {
  const { span } = step;
  const used = span.tokens?.input > 0 && span.tokens;
  return h("aside.card.inspector", { "data-key": span.id, "aria-label": "Step", tabindex: -1, onshow },
    h(".heading", h("h2", nameOf(step)), h("button.quiet", { onclick: close }, "Close")),
    facts(
      span.kind === "run" ? h("a", { href: runLink(span.run) }, span.run) : span.model,
      duration((span.end ?? now()) - span.start),
      used && `${count(used.input)} in${used.cached ? ` (${count(used.cached)} cached)` : ""}`,
      used && `${count(used.output)} out`,
      used && span.cost != null && `cost ${cost(span.cost)}`,
      span.fault ? `fault: ${span.fault}` : span.reason),
    step.iteration && span.end && forkForm(step.run, step.iteration),
    await contentOf(step));
}

function onshow(panel) {
  if (!panel.hasShown) panel.focus();
  panel.hasShown = true;
}

function close() {
  document.querySelector(".step [aria-current]")?.focus();
  go(changed({ span: null }));
}

addEventListener("keydown", ({ key }) => {
  if (key === "Escape" && document.querySelector(".inspector") && !document.querySelector("dialog[open]")) close();
});

async function contentOf({ span, run }) {
  try {
    const found = await remembered(span.end && `${span.id} ${span.end}`, () => load(span, run));
    if (found.body) return request(found);
    const { input, output } = found;
    const hasFailed = span.kind === "model" && span.fault && span.fault !== "bad call";
    return [input && block("input", readable(input)), output && block(hasFailed ? "failure" : "output", output)];
  } catch (problem) {
    if (problem.status === 503) throw problem;
    return h("p.complaint", wordsFor(problem));
  }
}

async function load({ id, kind, end }, run) {
  const replayed = kind === "model" && end && may("dashboard.replay") && (await ask("dashboard.replay", { run, id }));
  return replayed || ask("dashboard.span", { run, id });
}

function request({ body, exact, reply }) {
  const sent = JSON.parse(body);
  const messages = messagesOf(sent);
  const [system, others] = [true, false].map((wanted) => messages.filter(({ role }) => (role === "system") === wanted));
  const firstNew = others.findLastIndex(({ role }) => role === "assistant") + 1;
  const blocks = (list) => list.map(({ role, text }) => block(role, text));
  const calls = reply.calls.map((call) => callText(call.name, call.arguments));
  return [
    reply.failure && block("failure", reply.failure.reason),
    h("h3", "What the model saw",
      exact ? h("span.exact", "matches the recorded hash") : h("span.complaint", "differs from the recorded hash")),
    system.length > 0 && folded("System prompt", blocks(system)),
    sent.tools && folded(plural(sent.tools.length, "tool"), h("pre", JSON.stringify(sent.tools, null, 2))),
    firstNew > 0 && folded(plural(firstNew, "earlier message"), blocks(others.slice(0, firstNew))),
    blocks(others.slice(firstNew)),
    !reply.failure && [
      h("h3", "What it replied"),
      block("assistant", [reply.text, ...calls].filter(Boolean).join("\n\n")),
    ],
    folded("The request's bytes", h("pre.raw", body)),
  ];
}

/** JSON is indented, unless parsing would change it, as it does a very long number. */
function readable(text) {
  try {
    return /\d{16}/.test(text) ? text : JSON.stringify(JSON.parse(text), null, 2);
  } catch {
    return text;
  }
}

const block = (role, text) => h(".message", { "data-role": role }, h("span", role), h("pre", text));
const folded = (title, content) => h("details", h("summary", title), content);
