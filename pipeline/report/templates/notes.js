"use strict";
// A run's text reaches the page only through text nodes and `title`, never as markup.

const PAGE_SIZE = 20;
const FILTERS = ["outcome", "run", "seed", "round", "step"];
const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const counted = (number, unit) => `${count(number)} ${unit}${number === 1 ? "" : "s"}`;
const spaced = (name) => name.replaceAll("_", " ");

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

async function unpack(id) {
  const binary = atob(byId(id).textContent);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// The columns are those of notes.py. Origin to answer are places in the table of strings.
function readNote([run, seed, step, round, position, index, origin, outcome, reason, text, problem, answer, picked, span]) {
  return { run, seed, step, round, position, index, origin, outcome, reason, text, problem, answer, picked, span };
}

// Spans count code points, and JavaScript's own indices do not.
function noteText(text, span, words) {
  if (!text) return make("span", "note-text empty", "(empty)");
  const points = Array.from(text);
  const cut = (start, end) => marked(points.slice(start, end).join(""), words);
  if (!span) return make("span", "note-text", ...cut(0));
  return make("span", "note-text", ...cut(0, span[0]), make("mark", "leak", ...cut(...span)), ...cut(span[1]));
}

function marked(text, words) {
  if (!words.length) return [text];
  const literal = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).sort((a, b) => b.length - a.length);
  return text.split(new RegExp(`(${literal.join("|")})`, "i")).map((part, at) => (at % 2 ? make("mark", "match", part) : part));
}

function shaded(pieces, clip) {
  const line = make("span");
  for (const [text, lift] of pieces) {
    const token = make("span", `token${text ? "" : " end"}${lift < 0 ? " negative" : ""}`, text || "end");
    token.dataset.lift = lift.toFixed(2).replace("-", "−");
    token.title = `lift ${token.dataset.lift}`;
    token.style.setProperty("--weight", Math.min(Math.abs(lift) / clip, 1));
    line.append(token);
  }
  return line;
}

function block(label, ...content) {
  return make("div", "block", make("h4", "", ...label), make("div", "text", ...content));
}

function ends({ head, omitted, tail }, clip) {
  const lifted = typeof head !== "string";
  const show = (part) => (lifted ? shaded(part, clip) : part);
  const gap = omitted && make("span", "gap", `${counted(omitted, lifted ? "token" : "character")} left out`);
  return [show(head), ...(gap ? [gap, show(tail)] : [])];
}

function response(label, { mark, finish, tokens, ...text }, clip) {
  const lifted = typeof text.head !== "string";
  const facts = `${counted(tokens, "token")}${finish === "stop" ? "" : ", cut off"}${lifted ? ", shaded by lift" : ""}`;
  const heading = [label, make("span", `mark ${mark}`, mark), make("span", "facts", facts)];
  return block(heading, ...ends(text, clip));
}

const noteId = ({ run, seed, step, round, position, index }) => [run, seed, step, round, position, index].join("-");

function revised(note, { strings, byPlace }) {
  const earlier = strings[note.origin] === "revised" && byPlace.get(noteId({ ...note, round: note.round - 1 }));
  if (!earlier) return [];
  const heading = ["The note that this one revised", make("span", "facts", strings[earlier.reason]), link(earlier, "open it")];
  return [block(heading, strings[earlier.text])];
}

function link(note, text) {
  return Object.assign(make("a", "facts", text), { href: `#note=${noteId(note)}` });
}

async function noteDetails(note, index, words) {
  const { runs, strings } = index;
  const { attempts, replays, written } = await unpack(`step-${note.run}-${note.seed}-${note.step}`);
  const { arm, clip } = runs[note.run];
  const place = `${note.position}-${note.index}`;
  const reasoning = written[`${note.round}-${place}`];
  const tries = (replays[`${note.round}-${place}`] ?? []).map((replay, number) =>
    response(`Replay ${number + 1}${number === note.picked ? ", picked" : ""}`, replay, clip),
  );
  return make(
    "div",
    "note-details",
    ...(arm === "shuffled" ? [make("p", "facts", "In this arm the note was written about another problem.")] : []),
    link(note, "Link to this note"),
    ...revised(note, index),
    make("div", "pair", block(["Problem"], ...marked(strings[note.problem], words)), block(["Reference answer"], strings[note.answer])),
    response("Failed attempt", attempts[place]),
    ...(reasoning ? [block(["All that the writer wrote"], ...ends(reasoning))] : []),
    ...(tries.length ? tries : [make("p", "facts", "This note was not replayed.")]),
  );
}

function noteItem(note, index, words) {
  const { runs, strings } = index;
  const outcome = strings[note.outcome];
  const where = [
    ...(runs.length > 1 ? [runs[note.run].name] : []),
    `seed ${note.seed}`,
    `step ${note.step}`,
    `position ${note.position}, rollout ${note.index}`,
    ...(note.round > 1 ? [`round ${note.round}, ${strings[note.origin]}`] : []),
  ];
  const heading = make(
    "span",
    "note-head",
    make("span", `outcome ${outcome}`, spaced(outcome)),
    make("span", "reason", ...marked(strings[note.reason], words)),
    make("span", "facts", where.join(" · ")),
  );
  const item = make("details", "note", make("summary", "", heading, noteText(strings[note.text], note.span, words)));
  item.dataset.note = noteId(note);
  item.addEventListener("toggle", async () => item.append(await noteDetails(note, index, words)), { once: true });
  return item;
}

function offer(id, values, label) {
  for (const value of new Set(values)) byId(id).append(new Option(label(value), value));
  byId(id).hidden = byId(id).length < 3;
}

// Each word must occur, in any order, in the note, its problem or its reason.
function matching(notes, { strings, lowered }, words) {
  let found = notes;
  for (const word of words) {
    const hit = lowered.map((text) => text.includes(word));
    found = found.filter((note) => hit[note.text] || hit[note.problem] || hit[note.reason]);
  }
  for (const field of FILTERS) {
    const { value } = byId(field);
    if (value !== "") found = found.filter((note) => (field === "outcome" ? strings[note.outcome] : String(note[field])) === value);
  }
  return found;
}

async function listNotes() {
  const index = await unpack("note-index");
  const notes = index.rows.map(readNote);
  index.lowered = index.strings.map((text) => text.toLowerCase());
  index.byPlace = new Map(notes.map((note) => [noteId(note), note]));
  const column = (field) => notes.map((note) => note[field]);
  offer("outcome", notes.map((note) => index.strings[note.outcome]), spaced);
  offer("run", column("run"), (run) => index.runs[run].name);
  offer("seed", column("seed"), (seed) => `seed ${seed}`);
  offer("round", column("round"), (round) => `round ${round}`);

  let words = [];
  let found = notes;
  let first = 0;
  function filter() {
    words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    found = matching(notes, index, words);
  }
  function show(start, open = []) {
    first = start;
    const page = found.slice(first, first + PAGE_SIZE);
    const items = page.map((note) => Object.assign(noteItem(note, index, words), { open: open.includes(noteId(note)) }));
    byId("note-list").replaceChildren(...items);
    const range = `${count(first + 1)}–${count(first + page.length)} of ${count(found.length)}`;
    byId("found").textContent = page.length ? range : "No note matches";
    byId("previous").disabled = first === 0;
    byId("next").disabled = first + PAGE_SIZE >= found.length;
  }

  // The address holds the search, the filters, the page and the open notes.
  function remember() {
    const state = new URLSearchParams(["search", ...FILTERS].map((id) => [id, byId(id).value]).filter(([, value]) => value));
    if (first) state.set("page", first / PAGE_SIZE + 1);
    if (byId("lifts").checked) state.set("lifts", 1);
    for (const item of document.querySelectorAll(".note[open]")) state.append("note", item.dataset.note);
    history.replaceState(null, "", `#${String(state) || "notes"}`);
  }
  function recall() {
    const state = new URLSearchParams(location.hash.slice(1));
    for (const id of ["search", ...FILTERS]) byId(id).value = state.get(id) ?? "";
    byId("lifts").checked = state.has("lifts");
    filter();
    const open = state.getAll("note");
    const at = found.indexOf(index.byPlace.get(open[0]));
    const page = at < 0 ? Math.trunc(state.get("page")) - 1 : Math.floor(at / PAGE_SIZE);
    show(page > 0 && page * PAGE_SIZE < found.length ? page * PAGE_SIZE : 0, open);
    if (location.hash.includes("=")) (document.querySelector(".note[open]") ?? byId("notes")).scrollIntoView();
  }
  const remembered = (change) => () => (change(), remember());
  byId("filters").addEventListener("input", remembered(() => (filter(), show(0))));
  byId("previous").addEventListener("click", remembered(() => show(first - PAGE_SIZE)));
  byId("next").addEventListener("click", remembered(() => show(first + PAGE_SIZE)));
  byId("lifts").addEventListener("change", remember);
  byId("note-list").addEventListener("toggle", remember, true);
  // A link to a section of the page leaves the list as it is.
  addEventListener("hashchange", () => location.hash.includes("=") && recall());
  recall();
}

// Paper cannot be unfolded.
let unfolded = [];
addEventListener("beforeprint", () => {
  unfolded = [...document.querySelectorAll("details:not(.note, [open])")];
  for (const one of unfolded) one.open = true;
});
addEventListener("afterprint", () => unfolded.forEach((one) => (one.open = false)));

for (const box of document.querySelectorAll(".legend input")) {
  box.addEventListener("change", () => {
    for (const line of document.querySelectorAll(`svg .${box.name}`)) line.classList.toggle("off", !box.checked);
  });
}

if (byId("note-index")) {
  listNotes().catch((error) => (byId("found").textContent = `This browser cannot unpack the notes: ${error}`));
}
