// One session as a chat. A follow-up goes to the same agent and session, for the same user.

import { ask, may } from "../api.js";
import { h } from "../dom.js";
import { cost } from "../format.js";
import { answerOf, reasonOf } from "../parts/answer.js";
import { badge, facts, moment } from "../parts/basics.js";
import { messageBox } from "../parts/composer.js";
import { cancelButton, flags, resumeButton } from "../parts/control.js";
import { attachedFiles } from "../parts/files.js";
import { forkLink } from "../parts/fork.js";
import { more } from "../parts/paging.js";
import { requestsOf } from "../parts/requests.js";
import { runLink } from "../route.js";

const PAGE = 25;
const NEAR_THE_END = 60; // pixels
let isAtEnd = true; // then the page follows what is added
let lastScroll = 0;

addEventListener("scroll", () => {
  const isNear = innerHeight + scrollY >= document.documentElement.scrollHeight - NEAR_THE_END;
  isAtEnd = isNear || (isAtEnd && scrollY >= lastScroll);
  lastScroll = scrollY;
});

function followEnd() {
  if (isAtEnd) scrollTo(0, document.documentElement.scrollHeight);
  lastScroll = scrollY;
}

function onshow(thread) {
  if (!thread.hasShown) {
    isAtEnd = thread.hasShown = true;
    new ResizeObserver(() => thread.isConnected && followEnd()).observe(thread);
  }
  followEnd();
}

export async function conversationPage({ id, query, agents }) {
  const limit = Number(query.limit) || PAGE;
  const conversation = await ask("dashboard.conversation", { id, limit });
  const { agent, session, user, turns, forked_from: fork } = conversation;
  const unfinished = turns.filter(({ finished }) => !finished);
  const current = unfinished.find(({ hold }) => hold !== "session") ?? unfinished[0];
  const [requests, ...answers] = await Promise.all([
    current && requestsOf({ id: current.id }),
    ...turns.map((each) => answerOf(each, each === current)),
  ]);
  return h(".narrow.thread", { onshow },
    h("section.card", { "data-key": "about" },
      h("h1", `Conversation with ${agent}`),
      facts(
        ["session ", h("code", session)],
        user && `for ${user}`,
        forkLink(fork))),
    conversation.has_earlier && more("Earlier messages", { limit: limit + PAGE }),
    turns.map((each, index) => turn(each, answers[index], each === current && requests.cards, each === turns.at(-1))),
    replyBox(conversation, agents));
}

function turn(run, answer, requests, isLast) {
  return h("article.turn", { "data-key": run.id },
    h(".said", h("p.prose", run.prompt), attachedFiles(run.attached)),
    run.steers.map((text) => h(".said", h("p.prose", text))),
    h(".card", { "data-key": "answer" },
      answer,
      reasonOf(run),
      flags(run),
      h(".foot",
        run.status !== "completed" && badge(run.status),
        facts(
          moment(run.created),
          run.tree.cost != null && `cost ${cost(run.tree.cost)}`,
          run.is_undone && "taken back, so the agent no longer sees it",
          h("a", { href: runLink(run.id) }, "Steps")),
        h(".actions", isLast && resumeButton(run), cancelButton(run, run.status === "queued" ? "Cancel" : "Stop")))),
    requests);
}

function replyBox({ agent, session, user, follow_up: task }, agents) {
  const closed = (text) => h("p.empty", { "data-key": "closed" }, text);
  if (!may("web.submit")) return closed("Your token may read this conversation, but not add to it.");
  if (!agents.includes(agent)) return closed(`The agent ${agent} is no longer configured here.`);
  if (session.startsWith("chat:")) return closed("This conversation belongs to a chat. Reply there, or fork a step.");
  if (!task) return closed("swarm keeps this session to itself. To go on from it, fork one of its steps.");
  return messageBox({
    name: `reply ${JSON.stringify([agent, session, user])}`,
    label: `Reply to ${agent}`,
    address: () => ({ agent, task }),
    onsent: () => (isAtEnd = true),
  });
}
