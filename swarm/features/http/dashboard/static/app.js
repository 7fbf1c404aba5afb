// The frame around every page, and the loop that keeps both current.
// A page is an async function from the address to what it shows.

import { isPass, isSignedIn, may, signOut, takePulse } from "./api.js";
import { h, show } from "./dom.js";
import { setClock } from "./format.js";
import { approvalsPage } from "./pages/approvals.js";
import { conversationPage } from "./pages/conversation.js";
import { conversationsPage } from "./pages/conversations.js";
import { grantsPage } from "./pages/grants.js";
import { memoryPage } from "./pages/memory.js";
import { queuePage } from "./pages/queue.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { schedulesPage } from "./pages/schedules.js";
import { signInPage, useLink } from "./pages/signin.js";
import { skillPage } from "./pages/skill.js";
import { skillsPage } from "./pages/skills.js";
import { statusPage } from "./pages/status.js";
import { usagePage } from "./pages/usage.js";
import { empty } from "./parts/basics.js";
import { openComposer } from "./parts/composer.js";
import { leaveUnseenStream } from "./parts/streaming.js";
import { wordsFor } from "./problems.js";
import { drawWith, here, refresh } from "./route.js";

const SECTIONS = new Map([
  ["runs", { title: "Runs", needs: "dashboard.tasks", page: runsPage, pageOfOne: runPage }],
  ["conversations", {
    title: "Conversations", needs: "dashboard.conversations", page: conversationsPage, pageOfOne: conversationPage,
  }],
  ["approvals", { title: "Approvals", needs: "approvals.list", page: approvalsPage }],
  ["grants", { title: "Grants", needs: "approvals.grants", page: grantsPage }],
  ["queue", { title: "Queue", needs: "queue.show", page: queuePage }],
  ["schedules", { title: "Schedules", needs: "schedule.list", page: schedulesPage }],
  ["memory", { title: "Memory", needs: "memory.show", page: memoryPage }],
  ["skills", { title: "Skills", needs: "skills.list", page: skillsPage, pageOfOne: skillPage }],
  ["usage", { title: "Usage", needs: "usage", page: usagePage }],
  ["status", { title: "Status", needs: "daemon.status", page: statusPage }],
]);
const SHORTEST_PAUSE_MS = 1500;
const LONGEST_PAUSE_MS = 15_000;

const [header, troubles, main] = ["header", "#troubles", "main"].map((selector) => document.querySelector(selector));
let latest = 0;
let timer;
let shownPath;

async function draw() {
  clearTimeout(timer);
  const [turn, began, place] = [++latest, performance.now(), here()];
  const view = isSignedIn() && (await load(place));
  if (turn !== latest) return;
  if (!view || !isSignedIn()) return drawSignedOut();
  show(troubles, view.troubles.map((text) => h("p", text)));
  if (view.pulse) drawPage(place, view);
  // However slow the answers are, an open tab takes a small share of the daemon's time.
  const pause = Math.min(LONGEST_PAUSE_MS, Math.max(SHORTEST_PAUSE_MS, 5 * (performance.now() - began)));
  timer = setTimeout(() => document.hidden || draw(), pause);
}

/** While the daemon is away there is no pulse, and what was drawn stays. */
async function load(place) {
  let pulse;
  try {
    pulse = await takePulse();
    setClock(pulse.now);
    if (place.section === "runs" && !may("dashboard.tasks")) location.replace("#/approvals");
    const section = SECTIONS.get(place.section);
    const page = (place.id && section?.pageOfOne) || (section?.page ?? (() => empty("There is no such page.")));
    return { pulse, troubles: pulse.troubles, content: await page({ ...place, agents: pulse.agents }) };
  } catch (problem) {
    const words = wordsFor(problem);
    if (!pulse || problem.status === 503) return { troubles: [`${words} Trying again.`] };
    return { pulse, troubles: pulse.troubles, content: empty(words) };
  }
}

function drawPage(place, { pulse, content }) {
  const title = `${SECTIONS.get(place.section)?.title ?? "Not found"} · swarm`;
  document.title = pulse.approvals ? `(${pulse.approvals}) ${title}` : title;
  show(header, skipLink(), brand(), navigation(place, pulse), actions(pulse));
  const isNew = place.path !== shownPath;
  if (isNew) scrollTo(0, 0);
  const focusedCard = document.activeElement.closest(".card");
  show(main, h(".page", { "data-key": `/${place.path}` }, content));
  if (document.activeElement === document.body) focusedCard?.focus({ preventScroll: true }); // a button has gone
  leaveUnseenStream();
  if (isNew && shownPath !== undefined) enterPage();
  shownPath = place.path;
}

/** If what had the focus has gone with the last page, the keyboard goes on in this one. A phone's would open. */
function enterPage() {
  if (document.activeElement !== document.body) return;
  const first = matchMedia("(pointer: fine)").matches && main.querySelector("[data-first]");
  (first || main).focus({ preventScroll: true });
}

function drawSignedOut() {
  document.title = "Sign in · swarm";
  show(header, brand());
  show(troubles);
  show(main, signInPage());
  leaveUnseenStream();
  document.querySelector("dialog[open]")?.close(); // it would cover the form, and its drafts are kept
}

const brand = () => h("a.brand", { href: "#/runs" }, h("img", { src: "dashboard/icon.svg", alt: "" }), "swarm");

function skipLink() {
  const onclick = (event) => {
    event.preventDefault();
    main.focus();
  };
  return h("a.button.skip", { href: location.hash, onclick }, "Skip to the page");
}

function navigation(place, pulse) {
  const link = ([name, { title }]) =>
    h("a", { href: `#/${name}`, "aria-current": name === place.section && "page" },
      title,
      name === "approvals" && pulse.approvals > 0 && h("span.count", pulse.approvals));
  return h("nav", { "aria-label": "Pages" }, [...SECTIONS].filter(([, { needs }]) => may(needs)).map(link));
}

function actions(pulse) {
  const leave = () => {
    signOut();
    refresh();
  };
  return h(".actions",
    h("button.quiet", { onclick: leave }, "Sign out"),
    may("web.submit") && h("button.primary", { onclick: () => openComposer(pulse.agents) }, "New task"));
}

async function arrive() {
  await useLink();
  draw();
}

drawWith(draw);
addEventListener("hashchange", arrive);
addEventListener("storage", ({ key }) => isPass(key) && draw()); // another tab has signed in or out
document.addEventListener("visibilitychange", () => (document.hidden ? leaveUnseenStream() : draw()));
arrive();
