
"use strict";
const [table, search, count, more] = ["states", "search", "count", "more"].map((id) => document.getElementById(id));
const pageSize = Number(table.dataset.pageSize);
const headers = [...table.tHead.rows[0].cells];
const isNumber = headers.map((header) => header.classList.contains("number"));
const collator = new Intl.Collator(undefined, { numeric: true });

// Case and spaces are ignored, so that (1,2) finds the state (1, 2).
const simplified = (text) => text.toLowerCase().replace(/[^\S\n]/g, "");

const entries = [...table.tBodies[0].rows].map((row) => {
  const texts = [...row.cells].map((cell) => cell.textContent);
  const words = simplified(texts.filter((_, column) => !isNumber[column]).join("\n"));
  return { row, texts, words, label: simplified(texts[0]) };
});
let limit = pageSize;

function show() {
  const query = simplified(search.value);
  // The very state asked for comes first, then those with a matching label, then those with a matching action.
  const rank = ({ label }) => (label === query ? 0 : label.includes(query) ? 1 : 2);
  const matches = entries.filter(({ words }) => words.includes(query)).sort((one, other) => rank(one) - rank(other));
  const body = document.createElement("tbody");
  for (const { row } of matches.slice(0, limit)) {
    row.hidden = false;
    body.append(row);
  }
  table.tBodies[0].replaceWith(body);
  more.hidden = matches.length <= limit;
  const [found, total] = [matches.length, entries.length].map((number) => number.toLocaleString("en"));
  count.value = `${query ? `${found} of ` : ""}${total} ${entries.length === 1 ? "state" : "states"}`;
}

function sortBy(header, column) {
  const order = header.getAttribute("aria-sort") ?? (isNumber[column] ? "ascending" : "descending");
  const sign = order === "ascending" ? -1 : 1;
  const compare = isNumber[column] ? (one, other) => one - other : collator.compare;
  entries.sort((one, other) => sign * compare(one.texts[column], other.texts[column]));
  headers.forEach((other) => other.removeAttribute("aria-sort"));
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  show();
}

headers.forEach((header, column) => header.addEventListener("click", () => sortBy(header, column)));
search.addEventListener("input", () => {
  limit = pageSize;
  show();
});
more.addEventListener("click", () => {
  limit *= 4;
  show();
});
show();
