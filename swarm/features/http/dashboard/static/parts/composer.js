// Sending a task: the dialog for a new one, and the box below a conversation.

import { ask, idFor } from "../api.js";
import { h, show } from "../dom.js";
import { draft } from "../drafts.js";
import { Problem } from "../problems.js";
import { go, refresh, runLink } from "../route.js";
import { form, sendOnEnter } from "./acting.js";
import { usualAgent } from "./basics.js";
import { attachments, encoded } from "./files.js";

export function openComposer(agents) {
  const dialog = h("dialog.card", { "aria-label": "New task" });
  const attached = attachments("task", draw);

  async function submit({ agent, prompt, session, user }) {
    const task = { prompt, session: session.trim() || null, user: user.trim() || null };
    go(runLink(await send({ agent, task }, attached)));
    dialog.close();
  }

  function draw() {
    const prompt = { name: "prompt", rows: 6, autofocus: true, onpaste: attached.onpaste };
    show(dialog, form(submit,
      h("h2", "New task"),
      h("label", "Prompt", draft("textarea", "task", prompt)),
      attached.list(),
      h(".fields",
        agentMenu("task agent", agents),
        h("label", "Session", draft("input", "task session", { name: "session", placeholder: "a new one" })),
        userField("task user")),
      h(".actions",
        attached.picker(),
        h("button", { type: "button", onclick: () => dialog.close() }, "Close"),
        h("button.primary", "Submit"))));
  }

  draw();
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

export function agentMenu(name, agents) {
  const value = usualAgent(agents);
  return h("label", "Agent", draft("select", name, { name: "agent", value }, agents.map((each) => h("option", each))));
}

export const userField = (name) => h("label", "User", draft("input", name, { name: "user", placeholder: "optional" }));

/** `address(fields)` gives the `agent` and more of the `task`, and `onsent` gets the new run's id. */
export function messageBox({ name, label, address, onsent, fields }) {
  const attached = attachments(name, refresh);
  async function submit({ prompt, ...others }) {
    const { agent, task } = address(others);
    onsent(await send({ agent, task: { ...task, prompt }, attended: true }, attached));
  }
  const box = { name: "prompt", rows: 2, "aria-label": label, placeholder: label, "data-first": true };
  return h("section.card.reply", { "data-key": name }, form(submit,
    fields,
    draft("textarea", name, { ...box, onkeydown: sendOnEnter, onpaste: attached.onpaste }),
    attached.list(),
    h(".actions", attached.picker(), h("button.primary", "Send"))));
}

async function send({ task, ...fields }, attached) {
  const files = attached.files();
  if (!task.prompt.trim() && !files.length) throw new Problem("Write something, or attach a file.");
  const [id, done] = idFor([fields, task, files.map(({ name, size, lastModified }) => [name, size, lastModified])]);
  const run = await ask("web.submit", { ...fields, task: { ...task, id, attachments: await encoded(files) } });
  done();
  attached.drop(files);
  return run;
}
