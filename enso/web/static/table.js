// The page of a user's own table. A row of examples is one set of cells; a question has its answer beside it.

import { add, addCell, areFound, fill, link, tint, widthOf, wordsIn } from "./cells.js";
import { changed, start, whenRead } from "./learned.js";
import { $, post } from "./session.js";

const table = JSON.parse(document.body.dataset.about);
const marks = ["?", ".", table.blank].filter((mark) => !table.symbols.includes(mark));
let chosen = null; // the cell whose ties are shown

function lay(id, parts, names) {
  const cells = parts.flatMap(({ first, count, columns }) => {
    const part = add($(id), "div", columns ? "cells grid" : "cells");
    part.style.setProperty("--columns", columns);
    part.style.setProperty("--word", `${widthOf(table.symbols)}px`);
    part.style.setProperty("--caption", Math.min(16, Math.max(0, ...names.map((name) => name.length))));
    return Array.from({ length: count }, (_, at) => {
      const name = names[first + at] ?? String(first + at + 1);
      const input = addCell(part, `${id} ${name}`, !columns || names.length ? name : "");
      if (table.symbols.some((symbol) => symbol.length > 1)) input.setAttribute("list", "symbols");
      input.addEventListener("paste", (event) => paste(event, id, first + at));
      return input;
    });
  });
  link(cells, () => [...table.symbols, ...marks], changed);
  return cells;
}

const answer = lay("answer", table.answer, table.names);
const question = table.hasQuestions ? lay("question", table.question, table.askedNames) : answer;
const everyCell = [...new Set([...question, ...answer])];
const isOpen = (cell) => cell.classList.contains("found") || ["", ...marks].includes(cell.value.trim());
const asked = () => ({ question: question.map((cell) => (cell.classList.contains("found") ? "" : cell.value.trim())) });

// The server's reader says which cells a paste fills.
function paste(event, into, at) {
  event.preventDefault();
  whenRead("read", { text: event.clipboardData.getData("text"), into, at }, (read) => {
    for (const [cells, words] of [[answer, read.answer], [question, read.question]])
      for (const [place, word] of Object.entries(words ?? {})) fill([cells[place]], [word]);
    changed();
  });
}

async function showTies() {
  const cell = chosen;
  const response = cell === null || !table.isLearned ? null : await post("ties", { ...asked(), cell }).catch(() => null);
  const { ties = [] } = response?.ok ? await response.json() : {};
  if (cell === chosen) answer.forEach((other, at) => other.style.setProperty("--tie", ties[at] ?? 0));
}

answer.forEach((cell, at) => cell.addEventListener("focus", () => ((chosen = at), showTies())));
$("question")?.addEventListener("input", showTies);

start({
  answer,
  asked,
  hasQuestions: table.hasQuestions,
  state: () => ({ model: document.body.dataset.model, words: wordsIn(everyCell), found: areFound(everyCell) }),
  restore: (state) => fill(everyCell, state?.words, (at) => state?.found[at]),
  clear: () => fill(everyCell, null),
  paint: () => everyCell.forEach((cell) => cell.style.setProperty("--tint", tint(table.symbols, cell.value.trim()))),
  show(words) {
    const open = answer.map((cell) => table.hasQuestions || isOpen(cell));
    fill(answer, words, (at) => open[at]);
  },
});
