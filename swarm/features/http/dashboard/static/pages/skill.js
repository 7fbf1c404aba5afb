// One skill with all its files. Unlike other pages it is loaded once, so that nothing changes under its reader.
// "Approve" names the digest of what was loaded, and the daemon refuses it if the skill has changed since.

import { ask } from "../api.js";
import { h } from "../dom.js";
import { plural } from "../format.js";
import { action, notify } from "../parts/acting.js";
import { facts, sentence } from "../parts/basics.js";
import { concerning, state } from "../parts/rows.js";
import { Problem } from "../problems.js";
import { go } from "../route.js";

const TONES = { new: "good", changed: "wary", removed: "bad" };
const TAGS = { added: "ins", removed: "del" };
const CHANGED = "The skill has changed since you opened this page. Look at it again.";
const OUTDATED = "The skill in use was edited after this version was written. Approving replaces those edits.";
// What a screen hides or reorders, a model or a shell still reads. The mark that makes a sign an emoji is harmless.
const UNSEEN = /((?![\n\t]|(?<=\p{Emoji})\ufe0f)[\p{Cc}\p{Cf}\p{Co}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2800])/u;
let visit = {}; // `loading` the skill, and whether it `hasChanged` since

addEventListener("hashchange", () => (visit = {}));

export async function skillPage({ id, query: { user, status } }) {
  const own = visit;
  const which = { name: decodeURIComponent(id), user, pending: status !== "active" };
  own.loading ??= ask("skills.review", which);
  const skill = await own.loading.catch((problem) => {
    own.loading = null;
    throw problem;
  });

  async function asShown(operation, fields) {
    try {
      return await ask(operation, { name: skill.name, user, digest: skill.digest, ...fields });
    } catch (problem) {
      if (problem.status !== 409) throw problem;
      own.hasChanged = true;
      throw new Problem(CHANGED, 409);
    }
  }

  async function load(file) {
    const { files } = await asShown("skills.review", { ...which, file: file.name });
    file.lines = files[0].lines;
  }

  const notes = [own.hasChanged && CHANGED, skill.is_outdated && OUTDATED, ...skill.warnings].filter(Boolean);
  const isUpdate = skill.files.some(({ change }) => change !== "new");
  return [
    h("section.card.skill", { "data-key": "skill" },
      h(".heading",
        which.pending ? state(isUpdate ? "update" : "new", "wary") : state("in use", "good"),
        h("h1", skill.name),
        h(".actions", own.hasChanged ? lookAgain() : which.pending && decisions(skill, user, asShown))),
      h("p", spelt(skill.description)),
      facts(user && `for ${user} alone`, summaryOf(skill.files, isUpdate), h("code", skill.path)),
      notes.map((text) => h("p.note", sentence(text)))),
    skill.files.map((file) => fileCard(file, isUpdate, load)),
  ];
}

const lookAgain = () => action("Show it as it is now", () => (visit = {}), "primary");

function decisions({ name, is_outdated: force }, user, asShown) {
  const leave = (news) => {
    notify(news);
    go("#/skills");
  };
  async function approve() {
    await asShown("skills.approve", { force });
    leave(`The skill ${name} is in use.`);
  }
  async function reject() {
    if (!confirm(`Reject this version of ${name}?`)) return;
    await ask("skills.reject", { name, user });
    leave(`That version of ${name} is rejected.`);
  }
  return [action("Reject", reject, "danger"), action("Approve", approve, "primary")];
}

function summaryOf(files, isUpdate) {
  const counts = [...Map.groupBy(files, ({ change }) => change)].map(([change, some]) => `${some.length} ${change}`);
  const scripts = files.filter(({ is_script, change }) => is_script && change !== "removed").length;
  const changes = isUpdate ? `: ${counts.join(", ")}` : "";
  return `${plural(files.length, "file")}${changes}${scripts ? `; ${plural(scripts, "script")}` : ""}`;
}

function fileCard(file, isUpdate, load) {
  const { name, change, bytes, lines } = file;
  const marked = (tag, text) => text.split("\n").map((line) => h(tag, spelt(line)));
  const block = ([kind, text]) => (isUpdate && TAGS[kind] ? marked(TAGS[kind], text) : h("span", spelt(text), "\n"));
  const absent = file.is_text
    ? concerning(name, action("Show", () => load(file)))
    : h("p.note", "This file is not text, so it cannot be shown here.");
  return h("details.card.source", { "data-key": `file ${name}`, open: change !== "unchanged" },
    h("summary",
      h("b", spelt(name)),
      isUpdate && state(change, TONES[change]),
      file.is_script && state("script", "wary"),
      h("span", plural(bytes, "byte"))),
    lines ? h("pre", lines.map(block)) : absent);
}

function spelt(text) {
  const code = (character) => `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
  return text.split(UNSEEN).map((part, index) => (index % 2 ? h("mark", code(part)) : part));
}
