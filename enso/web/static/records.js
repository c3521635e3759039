// The page of a model that learned from records. The server says how a question's fields lie.

import { add, addCell, areFound, fill, link, tint, wordsIn } from "./cells.js";
import { drawBetween, drawGraph, drawJoins, layGrid, layItems, outline, textOf } from "./figures.js";
import { changed, start, whenRead } from "./learned.js";
import { $, post } from "./session.js";

let laid; // as the server gave it, with the user's edits in `question`
let painters = [];
let chosen = null; // the rule that is shown

const tokensOf = ({ name, side }) => (side === "top" || side === "left" || side === "items" ? laid.question[name].map(textOf) : laid.question[name].flat());
const fieldsOn = (...sides) => laid.fields.filter(({ side }) => sides.includes(side));
const regions = () => fieldsOn("regions").map(tokensOf)[0];

function setToken(field, at, word) {
  const value = laid.question[field.name];
  const token = word || field.blank;
  if (!field.columns) value[at] = Array.isArray(value[at]) ? word.split(/[\s,]+/).filter(Boolean) : token;
  else value[Math.floor(at / field.columns)][at % field.columns] = token;
}

// A field's cells. The mark for no clue is shown as an empty cell.
function bind(cells, field) {
  fill(cells, tokensOf(field).map((word) => (word === field.background ? "" : word)));
  link(cells, () => field.symbols, (cell) => (setToken(field, cells.indexOf(cell), cell.value.trim()), changed(cell)));
  cells.forEach((cell, at) => cell.addEventListener("paste", (event) => paste(event, field.name, at)));
}

function layQuestion(parent) {
  const lists = new Map(fieldsOn("top", "left").map((list) => [list, []]));
  const clue = (board, list, at) => {
    lists.get(list).push(addCell(board, `${list.name} ${at + 1}`));
    lists.get(list).at(-1).style.setProperty("--letters", Math.max(...tokensOf(list).map((word) => word.length)));
    return lists.get(list).at(-1).parentElement;
  };
  const grids = fieldsOn("cells", "regions", "between");
  const hasRoom = grids.length && grids[0].side !== "between" && !fieldsOn("top").some((list) => tokensOf(list).some((word) => word.length > 3));
  for (const field of grids) {
    add(parent, "h3", "", field.name);
    const shape = [laid.question[field.name].length, field.columns];
    const [cells] = layGrid(parent, field.name || "question", shape, tokensOf(field), hasRoom && field === grids[0] ? [...lists.keys()] : [], clue);
    bind(cells, field);
    if (field.side !== "between") painters.push(() => outline(cells, field.columns, regions()));
  }
  for (const field of [...(hasRoom ? [] : lists.keys()), ...fieldsOn("items")]) {
    add(parent, "h3", "", field.name);
    const captions = tokensOf(field).map((_, at) => (field.side === "items" && laid.captions[at]) || String(at + 1));
    lists.set(field, layItems(parent, field.name || "question", captions, tokensOf(field)));
  }
  for (const [field, cells] of lists) bind(cells, field);
  for (const { name } of fieldsOn("text")) {
    const box = add(add(parent, "label", "", name), "textarea");
    const value = JSON.stringify(laid.question[name]).replace(/"(\d+)"/g, "$1");
    Object.assign(box, { value, rows: Math.min(4, Math.ceil(value.length / 40)), spellcheck: false });
    box.addEventListener("change", () => relay({ text: box.value, into: name }));
  }
}

function layAnswer(parent) {
  const { shape, symbols, joins } = laid;
  if (laid.isFlat) {
    const figure = laid.edges.length && parent.appendChild($("graph").content.firstElementChild.cloneNode(true));
    const cells = layItems(parent, "answer", laid.captions, symbols);
    const fills = () => wordsIn(cells).map((word) => (/^[a-z]+$/.test(word) && CSS.supports("color", word) ? `color-mix(in srgb, ${word} 25%, white)` : tint(symbols, word)));
    painters.push(() => fills().forEach((colour, at) => cells[at].style.setProperty("--tint", colour)));
    if (figure) painters.push(() => drawGraph(figure, laid, fills(), cells.map((cell) => cell.classList.contains("clash"))));
    return cells;
  }
  const clue = (board, list, at) => {
    const shown = add(board, "span");
    painters.push(() => (shown.textContent = tokensOf(list)[at] === list.background ? "" : tokensOf(list)[at]));
    return shown;
  };
  const [cells, frame] = layGrid(parent, "answer", shape, joins.length ? [] : symbols, fieldsOn("top", "left"), clue);
  painters.push(() => {
    const clues = fieldsOn("cells").map((field) => tokensOf(field).map((word) => (word === field.background ? "" : word)));
    cells.forEach((cell, at) => {
      const own = clues.map((words) => words[at]).filter(Boolean);
      cell.parentElement.dataset.note = own.filter((word) => word !== cell.value).join(" ");
      cell.parentElement.classList.toggle("given", own.includes(cell.value));
      cell.classList.toggle("faint", cell.value === laid.background);
      drawJoins(cell, joins[symbols.indexOf(cell.value)]);
    });
    outline(cells, shape[1], regions());
    const between = fieldsOn("between").flatMap((field) =>
      tokensOf(field).map((word, at) => [field.start[0] + Math.floor(at / field.columns), field.start[1] + (at % field.columns), word === field.background ? "" : word]),
    );
    drawBetween(frame, shape, between.filter(([, , word]) => word));
  });
  return cells;
}

function lay(next, found = []) {
  const focused = document.activeElement?.getAttribute("aria-label");
  [laid, painters] = [next, []];
  for (const id of ["question", "answer"]) $(id).replaceChildren();
  layQuestion($("question"));
  view.answer = layAnswer($("answer"));
  fill(view.answer, laid.answer, (at) => found[at]);
  link(view.answer, () => [...laid.symbols, "?"], changed);
  view.answer.forEach((cell, at) => cell.addEventListener("paste", (event) => paste(event, null, at)));
  [$("rows").value, $("columns").value] = laid.shape;
  [...document.querySelectorAll("#run input")].find((cell) => focused && cell.getAttribute("aria-label") === focused)?.focus();
}

// Until the server has accepted a change, nothing changes.
function relay(change) {
  return whenRead("lay", { question: laid.question, answer: wordsIn(view.answer), ...change }, (next) => (lay(next), changed(), showRule()));
}

function paste(event, into, at) {
  event.preventDefault();
  relay({ text: event.clipboardData.getData("text"), into, at });
}

async function showRule() {
  const rule = chosen;
  const response = rule === null ? null : await post("where", { question: laid.question, rule }).catch(() => null);
  const where = response?.ok ? await response.json() : {};
  const [applies, example] = [new Set(where.applies), new Set(where.example)];
  if (rule === chosen) view.answer.forEach((cell, at) => cell.style.setProperty("--tie", example.has(at) ? 1 : applies.has(at) ? 0.25 : 0));
}

document.querySelectorAll("#rules button").forEach((button, at, all) =>
  button.addEventListener("click", () => {
    chosen = chosen === at ? null : at;
    all.forEach((one, place) => one.setAttribute("aria-pressed", place === chosen));
    showRule();
    $("answer").scrollIntoView({ block: "nearest" });
  }),
);
for (const id of ["rows", "columns"]) $(id).addEventListener("change", () => relay({ size: [$("rows").valueAsNumber, $("columns").valueAsNumber] }));
$("text").addEventListener("paste", (event) => paste(event, null, 0));
$("text").addEventListener("change", () => $("text").value.trim() && relay({ text: $("text").value }));
$("file").addEventListener("change", async () => $("file").files[0] && relay({ text: await $("file").files[0].slice(0, 2 ** 19).text() }));

const view = {
  answer: [],
  hasQuestions: true,
  asked: () => ({ question: laid.question }),
  state: () => ({ model: document.body.dataset.model, laid: { ...laid, answer: wordsIn(view.answer) }, found: areFound(view.answer) }),
  restore: (state) => lay(state?.laid ?? JSON.parse(document.body.dataset.about), state?.found),
  clear: () => whenRead("lay", { size: laid.shape }, lay),
  paint: () => painters.forEach((paint) => paint()),
  show: (words) => fill(view.answer, words, () => true),
};

start(view);
