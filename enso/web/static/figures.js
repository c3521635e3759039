// Draws a record: a grid with its regions and the clues on its sides, a row of items, or a graph.

import { add, addCell, widthOf } from "./cells.js";

const SIDES = ["top", "right", "bottom", "left"];
export const textOf = (item) => (Array.isArray(item) ? item.join(" ") : item);

function put(element, row, column) {
  element.style.gridArea = `${row} / ${column}`;
  return element;
}

// `lists` lie along the sides. `clue(parent, list, at)` adds one of their items. Gives the cells, and their frame.
export function layGrid(parent, name, [height, width], words, lists, clue) {
  const board = add(add(parent, "div", "scroll"), "div", "record");
  const [above, before] = ["top", "left"].map((side) => lists.filter((list) => list.side === side));
  const least = `max(${widthOf(words) + 6}px, 1.5rem)`;
  board.style.gridTemplateColumns = `${"auto ".repeat(before.length + Boolean(above.length && !before.length))}repeat(${width}, minmax(${least}, max(${least}, 2.6rem)))`;
  const [down, right] = [above.length + 1, Math.max(before.length, Math.min(1, above.length)) + 1];
  above.forEach((list, row) => {
    if (above.length > 1 || !before.length) add(board, "span", "name", list.name).style.gridArea = `${row + 1} / 1 / auto / ${right}`;
    for (let at = 0; at < width; at++) put(clue(board, list, at), row + 1, right + at).classList.add("above");
  });
  before.forEach((list, column) => {
    for (let at = 0; at < height; at++) put(clue(board, list, at), down + at, column + 1).classList.add("before");
  });
  const cells = Array.from({ length: height * width }, (_, at) => {
    const [row, column] = [Math.floor(at / width), at % width];
    const cell = addCell(board, `${name} row ${row + 1}, column ${column + 1}`);
    put(cell.parentElement, down + row, right + column).className = "square";
    return cell;
  });
  const frame = add(board, "div", "frame");
  frame.style.gridArea = `${down} / ${right} / span ${height} / span ${width}`;
  return [cells, frame];
}

export function layItems(parent, name, captions, words) {
  const row = add(parent, "div", "cells");
  row.style.setProperty("--word", `${widthOf(words)}px`);
  row.style.setProperty("--caption", Math.min(16, Math.max(...captions.map((one) => one.length))));
  return captions.map((caption) => addCell(row, `${name} ${caption}`, caption));
}

export function outline(cells, width, regions) {
  cells.forEach((cell, at) => {
    const beside = [at - width, (at + 1) % width ? at + 1 : -1, at + width, at % width ? at - 1 : -1];
    SIDES.forEach((side, way) => cell.parentElement.classList.toggle(`wall-${side}`, Boolean(regions) && regions[beside[way]] !== regions[at]));
  });
}

// A symbol that joins is drawn as a line from the middle of its cell.
export function drawJoins(cell, joins) {
  const arms = ["50% 0 / 4px 54%", "100% 50% / 54% 4px", "50% 100% / 4px 54%", "0 50% / 54% 4px"].filter((_, way) => joins?.[way]);
  cell.parentElement.style.setProperty("--lines", arms.map((arm) => `linear-gradient(#1856be 0 0) ${arm} no-repeat`).join() || "none");
  cell.classList.toggle("drawn", Boolean(joins));
}

// Clues on corners or edges. Each place is in cells from the upper left corner.
export function drawBetween(frame, [height, width], clues) {
  frame.replaceChildren();
  for (const [row, column, word] of clues) Object.assign(add(frame, "b", "", word).style, { top: `${(100 * row) / height}%`, left: `${(100 * column) / width}%` });
}

export function drawGraph(figure, { points, edges, captions }, fills, faults) {
  const shape = (tag, attributes, parent = figure) => {
    const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    return element;
  };
  const radius = Math.min(4, 24 / Math.sqrt(points.length));
  figure.replaceChildren();
  for (const [a, b] of edges) shape("line", { x1: points[a][0], y1: points[a][1], x2: points[b][0], y2: points[b][1], class: faults[a] && faults[b] ? "clash" : "" });
  points.forEach(([x, y], at) => {
    shape("circle", { cx: x, cy: y, r: radius, fill: fills[at], class: faults[at] ? "clash" : "" });
    shape("text", { x, y, "font-size": radius }).textContent = captions[at];
  });
}
