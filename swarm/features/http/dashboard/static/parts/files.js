// The files that a run has sent, and those that go with a message.

import { request } from "../api.js";
import { h } from "../dom.js";
import { bytes, sum } from "../format.js";
import { Problem } from "../problems.js";
import { action } from "./acting.js";

const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const LARGEST_PICTURE = 10 * 2 ** 20;
const [MOST_FILES, MOST_BYTES] = [20, 25 * 2 ** 20]; // as the daemon has them
const KEEP_DOWNLOAD_MS = 60_000;
const chosen = new Map(); // by the name of their draft

const label = ({ name, size }) => [h("b", name), h("small", bytes(size))];

export const attachedFiles = (files) => h(".files", files.map((file) => h("span.file", label(file))));

export function sentFiles(files) {
  const isPicture = (file) => PICTURES.includes(file.media_type) && file.size <= LARGEST_PICTURE;
  return [
    files.filter(isPicture).map(picture),
    h(".files", files.map((file) => action(["Download ", label(file)], () => download(file), "file"))),
  ];
}

const contentOf = async (file) => (await request(file.url.slice(1))).blob();

/** With no type of its own, so that a page which a model wrote cannot open with the dashboard's rights. */
async function download(file) {
  const href = URL.createObjectURL(new Blob([await contentOf(file)], { type: "application/octet-stream" }));
  h("a", { href, download: file.name }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEEP_DOWNLOAD_MS);
}

/** On a canvas, as an `img` cannot send the pass. */
function picture(file) {
  async function onshow(frame) {
    if (frame.firstChild) return;
    const canvas = frame.appendChild(h("canvas", { role: "img", "aria-label": file.name, height: 0 }));
    try {
      const bitmap = await createImageBitmap(await contentOf(file));
      Object.assign(canvas, { width: bitmap.width, height: bitmap.height }).getContext("2d").drawImage(bitmap, 0, 0);
    } catch {
      canvas.replaceWith(h("small", `${file.name} cannot be shown here.`));
    }
  }
  return h(".picture", { "data-key": `${file.name} ${file.sha256}`, "data-own": true, onshow });
}

/** The files that are to go with the draft of this name. They last until the page is reloaded. */
export function attachments(name, redraw) {
  const files = () => chosen.get(name) ?? [];
  function change(list) {
    chosen.set(name, list);
    redraw();
  }
  function onchange({ currentTarget: input }) {
    change([...files(), ...input.files]);
    input.value = "";
  }
  function onpaste(event) {
    if (!event.clipboardData.files.length || event.clipboardData.types.includes("text/plain")) return;
    event.preventDefault();
    change([...files(), ...event.clipboardData.files]);
  }
  const drop = (gone) => change(files().filter((file) => !gone.includes(file)));
  const chip = (file) =>
    h("button.file", { type: "button", "aria-label": `Remove ${file.name}`, onclick: () => drop([file]) },
      label(file), "×");
  return {
    files,
    drop,
    onpaste,
    list: () => h(".files", files().map(chip)),
    picker: () => h("label.button.picker", "Attach", h("input", { type: "file", multiple: true, onchange })),
  };
}

/** As the `attachments` of a task. */
export async function encoded(files) {
  if (files.length > MOST_FILES || sum(files.map(({ size }) => size)) > MOST_BYTES) {
    throw new Problem(`A message takes up to ${MOST_FILES} files, of ${bytes(MOST_BYTES)} in all. Remove some.`);
  }
  const read = (file) =>
    new Promise((resolve, reject) => {
      const reader = new FileReader();
      reader.onload = () => resolve({ name: file.name, data: reader.result.split(",").slice(1).at(-1) ?? "" });
      reader.onerror = () => reject(new Problem(`${file.name} cannot be read. Remove it, and attach it again.`));
      reader.readAsDataURL(file);
    });
  return Promise.all(files.map(read));
}
