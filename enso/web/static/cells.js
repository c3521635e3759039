// Blocks of text boxes that behave as a spreadsheet's cells: typing moves on, and the arrows work.

const MOST_HUES = 12;
const ruler = document.createElement("canvas").getContext("2d");

export function add(parent, tag, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

// In pixels, of the widest word.
export function widthOf(words) {
  ruler.font = "700 16px system-ui, sans-serif";
  return Math.ceil(words.reduce((most, word) => Math.max(most, ruler.measureText(word).width), 0));
}

export function tint(symbols, word) {
  const place = symbols.length <= MOST_HUES ? symbols.indexOf(word) : -1;
  return place < 0 ? "#fff" : `hsl(${40 + (290 * place) / symbols.length} 65% ${place % 2 ? 84 : 93}%)`;
}

export function addCell(parent, name, caption = "") {
  const label = add(parent, "label");
  if (caption) add(label, "span", "", caption);
  const input = Object.assign(add(label, "input"), { spellcheck: false, autocapitalize: "off" });
  input.setAttribute("aria-label", name);
  input.addEventListener("focus", () => input.select());
  return input;
}

// The nearest cell above or below, as they lie on the screen.
function across(cells, from, way) {
  const own = from.getBoundingClientRect();
  const gap = (cell) => {
    const { top, left } = cell.getBoundingClientRect();
    return way * (top - own.top) > own.height / 2 ? 1000 * way * Math.round((top - own.top) / own.height) + Math.abs(left - own.left) : Infinity;
  };
  const gaps = cells.map(gap);
  return cells[gaps.findIndex((one) => one < Infinity && one === Math.min(...gaps))];
}

// A word is whole once it is one of `symbols()` and starts no other. It then takes that one's spelling.
// In a grid, a space also ends one, since a number may go on.
export function link(cells, symbols, onEdit) {
  cells.forEach((cell, at) => {
    cell.addEventListener("keydown", (event) => {
      const { selectionStart: start, selectionEnd: end, value } = cell;
      const sideways = { ArrowLeft: start === 0 && cells[at - 1], ArrowRight: end === value.length && cells[at + 1], Backspace: !value && cells[at - 1] };
      sideways[" "] = cell.closest(".square") && cells[at + 1];
      const way = { ArrowUp: -1, ArrowDown: 1 }[event.key];
      const next = way ? across(cells, cell, way) : sideways[event.key];
      if (way || next) event.preventDefault();
      if (next) next.focus();
    });
    cell.addEventListener("input", (event) => {
      const typed = cell.value.trim();
      const begun = symbols().filter((one) => one.toLowerCase().startsWith(typed.toLowerCase()));
      const whole = begun.find((one) => one === typed) ?? begun.find((one) => one.length === typed.length);
      const movesOn = event.inputType === "insertText" && typed && whole && begun.every((one) => one.length === typed.length);
      if (movesOn) cell.value = whole;
      onEdit(cell);
      if (movesOn) (cells[at + 1] ?? cell).focus(), (cells[at + 1] ?? cell).select();
    });
  });
}

// What the search found is real text, and blue until it is edited.
export function fill(cells, words, isFound = () => false) {
  cells.forEach((cell, at) => {
    cell.value = words?.[at] ?? "";
    cell.classList.toggle("found", Boolean(isFound(at)));
  });
}

export const wordsIn = (cells) => cells.map((cell) => cell.value.trim());
export const areFound = (cells) => cells.map((cell) => cell.classList.contains("found"));
