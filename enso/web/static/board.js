// A square board: one tab stop, with arrow keys inside it.

const SYMBOLS = "123456789ABCDEFGHIJKLMNOP";
const SURE = 80; // percent; above it, a cell shows one large digit

export class Board {
  constructor(element, onEdit) {
    Object.assign(this, { element, onEdit, cells: [] });
  }

  // `labels` are the clues. Without `editable`, they come only from the text.
  lay({ columns, labels, regions, cages, notes, groups }, editable) {
    Object.assign(this, { columns, editable, groups: groups ?? [], symbols: SYMBOLS.slice(0, columns), typed: [] });
    this.element.style.setProperty("--columns", columns);
    this.element.style.setProperty("--marks", Math.ceil(Math.sqrt(columns)));
    this.element.replaceChildren();
    this.cells = labels.map((label, index) => {
      const box = this.element.appendChild(document.createElement("div"));
      const beliefs = box.appendChild(document.createElement("div"));
      const input = box.appendChild(document.createElement("input"));
      const [row, column] = [Math.floor(index / columns), index % columns];
      const beside = { left: column ? index - 1 : -1, right: column + 1 < columns ? index + 1 : -1, top: index - columns, bottom: index + columns };
      box.className = "cell";
      for (const [side, other] of Object.entries(beside)) {
        if (regions && regions[other] !== undefined && regions[other] !== regions[index]) box.classList.add(`region-${side}`);
        if (cages[index] && cages[other] !== cages[index]) box.classList.add(`cage-${side}`);
      }
      if (cages.length) box.classList.add("caged");
      if (index in notes) box.dataset.note = notes[index];
      beliefs.id = `beliefs-${index}`;
      const inputMode = columns > 9 ? "text" : "numeric";
      Object.assign(input, { value: label, inputMode, autocomplete: "off", tabIndex: index ? -1 : 0, readOnly: !editable });
      input.setAttribute("aria-label", `Row ${row + 1}, column ${column + 1}`);
      input.setAttribute("aria-describedby", beliefs.id);
      input.addEventListener("focus", () => {
        this.cells.forEach((cell) => (cell.input.tabIndex = cell.input === input ? 0 : -1));
        if (!this.movesItself) this.typed = [];
        input.select();
      });
      input.addEventListener("keydown", (event) => this.press(event, index));
      input.addEventListener("pointerdown", () => (this.typed = []));
      input.addEventListener("input", (event) => this.type(event.data, index));
      return { box, beliefs, input, clue: label };
    });
    this.forget();
  }

  press(event, index) {
    const { input, clue } = this.cells[index];
    const move = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -this.columns, ArrowDown: this.columns }[event.key];
    if (move) {
      event.preventDefault();
      this.typed = [];
      this.cells[index + move]?.input.focus();
    }
    // As in text, Backspace takes back the last key, or else what stands before an empty cell.
    if (event.key !== "Backspace" || input.readOnly || (!this.typed.length && (clue || !index))) return;
    event.preventDefault();
    const undone = this.typed.length ? this.typed.pop() : index - 1;
    if (undone === null) return;
    this.goTo(undone);
    this.type(null, undone);
  }

  goTo(index) {
    this.movesItself = true;
    this.cells[index].input.focus();
    this.cells[index].input.select();
    this.movesItself = false;
  }

  // `typed` holds the cell that each key went into, or null for a key that was no digit.
  type(text, index) {
    const cell = this.cells[index];
    const key = text?.slice(-1).toUpperCase();
    const isDigit = key && this.symbols.includes(key);
    const isTypo = key && !isDigit && !"0. -X_*?".includes(key);
    cell.input.value = cell.clue = isTypo ? cell.clue : isDigit ? key : "";
    if (key) this.typed.push(isTypo ? null : index);
    if (key) this.goTo(isTypo ? index : Math.min(index + 1, this.cells.length - 1));
    if (isTypo) return;
    this.forget();
    this.onEdit();
  }

  // Symbols by their cells, as one edit.
  pasteInto(part) {
    this.puzzle = Object.assign([...this.puzzle], part);
    this.onEdit();
  }

  clashingClues() {
    const clue = (index) => this.cells[index].clue;
    return this.groups.flatMap((group) => group.filter((one) => clue(one) && group.some((other) => other !== one && clue(other) === clue(one))));
  }

  get puzzle() {
    return this.cells.map(({ clue }) => clue || ".").join("");
  }

  set puzzle(digits) {
    this.cells.forEach((cell, index) => (cell.input.value = cell.clue = this.symbols.includes(digits[index] ?? ".") ? digits[index] : ""));
    this.forget();
  }

  forget() {
    for (const { box, beliefs, clue } of this.cells) {
      box.classList.toggle("clue", Boolean(clue));
      beliefs.className = "beliefs";
      beliefs.replaceChildren();
    }
    this.markClashes(this.clashingClues());
    this.showHeat([]);
  }

  markClashes(clashes) {
    const marked = new Set(clashes);
    this.cells.forEach(({ box }, index) => box.classList.toggle("clash", marked.has(index)));
  }

  showHeat(percents, showsHeat = this.showsHeat) {
    Object.assign(this, { heat: percents, showsHeat });
    this.cells.forEach(({ box }, index) => box.style.setProperty("--heat", showsHeat ? (percents[index] ?? 0) / 100 : 0));
  }

  showDigit(index, digit) {
    const { beliefs, clue } = this.cells[index];
    beliefs.className = "beliefs";
    beliefs.textContent = clue ? "" : digit;
  }

  showBeliefs(percents) {
    percents.forEach((cell, index) => {
      const best = Math.max(...cell);
      if (best > SURE || this.columns > 9) return this.showDigit(index, this.symbols[cell.indexOf(best)]);
      const marks = cell.map((percent, digit) => {
        const mark = document.createElement("span");
        mark.textContent = percent > 5 ? digit + 1 : "";
        mark.style.opacity = 0.25 + percent / 60;
        return mark;
      });
      this.cells[index].beliefs.className = "beliefs unsure";
      this.cells[index].beliefs.replaceChildren(...marks);
    });
  }
}
