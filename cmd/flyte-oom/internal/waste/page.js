"use strict";
const table = document.querySelector("table");
const headers = [...table.tHead.rows[0].cells];
const rows = [...table.tBodies].map((body) => ({
  body,
  cells: body.rows[0].cells,
  words: [...body.querySelectorAll(".text, .notes")].map((part) => part.textContent).join(" ").toLowerCase(),
}));

function sortBy(header) {
  const isText = header.classList.contains("text");
  const ascending = header.ariaSort ? header.ariaSort === "descending" : isText;
  const collator = new Intl.Collator(undefined, { numeric: true });
  for (const row of rows) {
    const cell = row.cells[header.cellIndex];
    row.key = isText ? cell.textContent : Number(cell.dataset.v);
  }
  const order = (a, b) => (isText ? collator.compare(a, b) : a - b) * (ascending ? 1 : -1);
  // What is unknown comes last either way.
  rows.sort((a, b) => Number.isNaN(a.key) - Number.isNaN(b.key) || order(a.key, b.key) || 0);
  headers.forEach((other) => (other.ariaSort = null));
  header.ariaSort = ascending ? "ascending" : "descending";
  // The header stays in place, so that its button keeps the focus.
  table.append(...rows.map((row) => row.body), table.tFoot);
}

function filter(text) {
  const words = text.toLowerCase().split(/\s+/);
  for (const row of rows) {
    row.body.hidden = !words.every((word) => row.words.includes(word));
  }
  const shown = rows.filter((row) => !row.body.hidden).length;
  table.tFoot.hidden = shown < rows.length;
  document.getElementById("count").textContent = `${shown} of ${rows.length} rows`;
  document.getElementById("printed-filter").textContent = text.trim() && `Filtered by "${text.trim()}": ${shown} of ${rows.length} rows`;
}

for (const header of headers) {
  const button = document.createElement("button");
  button.append(...header.childNodes);
  header.append(button);
  header.addEventListener("click", () => sortBy(header));
}
const input = document.getElementById("filter");
input.addEventListener("input", () => filter(input.value));
// After Back, the browser restores the input's text just before this event, and sends no other.
window.addEventListener("pageshow", () => filter(input.value));
document.getElementById("tools").hidden = false;
