// The 9 x 9 board: one tab stop, with arrow keys inside it.

const MOVES = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -9, ArrowDown: 9 };
const SURE = 80; // percent; above it, a cell shows one large digit

export class Board {
  constructor(element, onEdit) {
    this.cells = Array.from({ length: 81 }, (_, index) => {
      const box = element.appendChild(document.createElement("div"));
      const beliefs = box.appendChild(document.createElement("div"));
      const input = box.appendChild(document.createElement("input"));
      box.className = "cell";
      beliefs.id = `beliefs-${index}`;
      Object.assign(input, { inputMode: "numeric", autocomplete: "off", tabIndex: index ? -1 : 0 });
      input.setAttribute("aria-label", `Row ${Math.floor(index / 9) + 1}, column ${(index % 9) + 1}`);
      input.setAttribute("aria-describedby", beliefs.id);
      input.addEventListener("focus", () => {
        this.cells.forEach((cell) => (cell.input.tabIndex = cell.input === input ? 0 : -1));
        input.select();
      });
      input.addEventListener("keydown", (event) => {
        if (!(event.key in MOVES)) return;
        event.preventDefault();
        this.cells[index + MOVES[event.key]]?.input.focus();
      });
      input.addEventListener("input", (event) => {
        input.value = /^[1-9]$/.test(event.data ?? "") ? event.data : "";
        if (/^[0-9. ]$/.test(event.data ?? "")) this.cells[index + 1]?.input.focus();
        this.forget();
        onEdit();
      });
      return { box, beliefs, input };
    });
    this.forget();
  }

  get puzzle() {
    return this.cells.map(({ input }) => input.value || ".").join("");
  }

  set puzzle(digits) {
    this.cells.forEach(({ input }, index) => (input.value = /[1-9]/.test(digits[index] ?? "") ? digits[index] : ""));
    this.forget();
  }

  forget() {
    for (const { box, beliefs, input } of this.cells) {
      box.className = input.value ? "cell clue" : "cell";
      beliefs.className = "beliefs";
      beliefs.replaceChildren();
    }
  }

  markClashes(clashes) {
    this.cells.forEach(({ box }, index) => box.classList.toggle("clash", clashes.includes(index)));
  }

  showDigit(index, digit) {
    const { beliefs, input } = this.cells[index];
    beliefs.className = "beliefs";
    beliefs.textContent = input.value ? "" : digit;
  }

  showBeliefs(percents) {
    percents.forEach((cell, index) => {
      const best = Math.max(...cell);
      if (best > SURE) return this.showDigit(index, cell.indexOf(best) + 1);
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
