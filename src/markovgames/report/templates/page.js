
"use strict";
const ids = ["states", "search", "count", "more", "left-out"];
const [table, search, count, more, leftOut] = ids.map((id) => document.getElementById(id));
const pageSize = Number(table.dataset.pageSize);
const headers = [...table.tHead.rows[0].cells];
const isNumber = headers.map((header) => header.classList.contains("number"));
const collator = new Intl.Collator(undefined, { numeric: true });

// Case is ignored, and brackets, quotes, commas and spaces only part words, so that 2,3 a finds ((2, 3), 'A').
const simplified = (text) =>
  text
    .normalize("NFKC")
    .toLowerCase()
    .replaceAll("−", "-")
    .replace(/(?:[^\S\n]|[,'"`\p{Ps}\p{Pe}\p{Pi}\p{Pf}])+/gu, " ")
    .trim();

const entries = [...table.tBodies[0].rows].map((row) => {
  const texts = [...row.cells].map((cell) => cell.textContent);
  const words = simplified(texts.filter((_, column) => !isNumber[column]).join("\n"));
  return { row, texts, words, label: simplified(texts[0]) };
});
let limit = pageSize;

function show() {
  const query = simplified(search.value);
  const matches = entries.filter(({ words }) => words.includes(query));
  if (query && !table.querySelector("[aria-sort]")) {
    // The very state asked for comes first, then those with a matching label, then those with a matching action.
    const rank = ({ label }) => (label === query ? 0 : label.includes(query) ? 1 : 2);
    matches.sort((one, other) => rank(one) - rank(other));
  }
  // Rows past the limit stay in the table, hidden, since they are printed.
  const body = document.createElement("tbody");
  table.tBodies[0].remove();
  matches.forEach(({ row }, index) => {
    row.hidden = index >= limit;
    body.append(row);
  });
  table.append(body);
  more.hidden = matches.length <= limit;
  if (leftOut) leftOut.hidden = !query;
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
  history.replaceState({ query: search.value }, "");
});
more.addEventListener("click", () => {
  limit *= 4;
  show();
});
// A browser would refill the box only after this script has run, so the page restores the search itself.
search.value = history.state?.query ?? "";
show();
