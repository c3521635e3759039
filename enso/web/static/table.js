// The page of a user's own table. A row of examples is one set of cells; a question has its answer beside it.

import { drawChart } from "./chart.js";
import { $, call, frames, newSeed, post, running, say, stoppable, undoable } from "./session.js";

const table = JSON.parse(document.body.dataset.table);
const MOST_HUES = 12;
const longest = Math.max(...table.symbols.map((symbol) => symbol.length));
let pending = Promise.resolve(); // a paste
let chosen = null; // the cell whose ties are shown

function lay(id, parts, names) {
  return parts.flatMap(({ first, count, columns }) => {
    const part = $(id).appendChild(document.createElement("div"));
    part.className = columns ? "cells grid" : "cells";
    part.style.setProperty("--columns", columns);
    part.style.setProperty("--letters", longest);
    part.style.setProperty("--caption", Math.min(16, Math.max(0, ...names.map((name) => name.length))));
    return Array.from({ length: count }, (_, at) => {
      const label = part.appendChild(document.createElement("label"));
      const name = names[first + at] ?? String(first + at + 1);
      if (!columns || names.length) label.appendChild(document.createElement("span")).textContent = name;
      const input = label.appendChild(document.createElement("input"));
      input.setAttribute("aria-label", `${id} ${name}`);
      if (longest > 1) input.setAttribute("list", "symbols");
      input.spellcheck = false;
      return input;
    });
  });
}

const answer = lay("answer", table.answer, table.names);
const question = table.hasQuestions ? lay("question", table.question, table.askedNames) : answer;
const everyCell = [...new Set([...question, ...answer])];
const typed = (cells) => cells.map((cell) => cell.value.trim());
// What the search found stands in a cell as its placeholder, so that the question stays as it was asked.
const shown = (cells) => cells.map((cell) => cell.value.trim() || cell.placeholder);
const mark = (faults) => answer.forEach((cell, at) => cell.classList.toggle("clash", faults.includes(at)));

function paint() {
  for (const cell of everyCell) {
    const place = table.symbols.length <= MOST_HUES ? table.symbols.indexOf(shown([cell])[0]) : -1;
    cell.style.setProperty("--tint", place < 0 ? "#fff" : `hsl(${40 + (290 * place) / table.symbols.length} 65% ${place % 2 ? 84 : 93}%)`);
  }
}

function changed() {
  running?.abort();
  answer.forEach((cell) => (cell.placeholder = ""));
  note(everyCell.map((cell) => cell.value));
  mark([]);
  paint();
  drawChart([]);
  say("");
  showTies();
}

function fill(cells, words) {
  cells.forEach((cell, at) => (cell.value = words?.[at] ?? ""));
}

const note = undoable((values) => (fill(everyCell, values), changed()));

async function showTies() {
  const cell = chosen;
  const response = cell === null || !table.isLearned ? null : await post("ties", { question: typed(question), cell }).catch(() => null);
  const { ties = [] } = response?.ok ? await response.json() : {};
  if (cell === chosen) answer.forEach((other, at) => other.style.setProperty("--tie", ties[at] ?? 0));
}

function show(frame) {
  frame.answer?.forEach((word, at) => (answer[at].placeholder = word));
  mark(frame.faults);
  paint();
  if (frame.said) say(frame.said, frame.kind);
}

async function watch(response, signal) {
  const course = [];
  for await (const frame of frames(response)) {
    if (signal.aborted) return;
    show(frame);
    if (frame.said) return;
    course.push(frame);
    drawChart(course);
    say("Running…");
  }
  throw new Error("the stream was cut");
}

$("run").addEventListener("submit", async (event) => {
  event.preventDefault();
  await pending;
  if (table.hasQuestions) fill(answer, null);
  changed();
  say("Starting. The first run can take half a minute…");
  await stoppable(call("solve", { question: typed(question), steps: $("steps").valueAsNumber, seed: newSeed() }, watch));
});

$("check")?.addEventListener("click", async () => {
  await pending;
  const row = table.hasQuestions ? { question: typed(question), answer: shown(answer) } : { question: shown(answer) };
  call("check", row, async (response) => show(await response.json()));
});

$("clear").addEventListener("click", () => (fill(everyCell, null), changed()));

for (const cell of everyCell) {
  const isAnswer = answer.includes(cell);
  cell.addEventListener("focus", () => {
    cell.select();
    chosen = isAnswer ? answer.indexOf(cell) : chosen;
    showTies();
  });
  cell.addEventListener("input", () => {
    if (isAnswer && table.hasQuestions) answer.forEach((other) => other !== cell && (other.value ||= other.placeholder));
    changed();
  });
  // One symbol goes into this cell. Anything else is for the server's reader.
  cell.addEventListener("paste", (event) => {
    const text = event.clipboardData.getData("text");
    const symbol = [...table.symbols, table.blank].find((one) => one.toLowerCase() === text.trim().toLowerCase());
    event.preventDefault();
    if (symbol !== undefined) return (cell.value = symbol), cell.dispatchEvent(new Event("input"));
    pending = call("read", { text }, async (response) => {
      const row = await response.json();
      fill(answer, row.answer);
      fill(question, row.question);
      changed();
    });
  });
}

changed();
say(table.hasQuestions ? "Paste a question, or type it." : "Fill in the cells that you know, and press Solve.");
