// Filters, and the arrow keys.

const filters = document.getElementById("filters");

/** Whether the filters keep something. Commas separate backends, as they do after --backend. */
function keeps({ subject, clause, outcome }) {
  const chosen = filters.elements;
  const words = chosen.subject.value.toLowerCase().split(",").map((word) => word.trim()).filter(Boolean);
  return (
    (subject === undefined || !words.length || words.some((word) => subject.toLowerCase().includes(word))) &&
    (clause === undefined || [clause, ""].includes(chosen.clause.value)) &&
    (outcome === undefined || [outcome, ""].includes(chosen.outcome.value))
  );
}

/** Hides the rows and columns with no cell to keep, and fades the other cells that are not kept. */
function filterMatrix(table) {
  const heads = [...table.tHead.rows[0].cells];
  const keptColumns = new Set();
  for (const row of table.tBodies[0].rows) {
    row.hidden = true;
    [...row.cells].forEach((cell, column) => {
      if (!column || heads[column].tagName !== "TH") return;
      const kept = keeps({ outcome: "not run", ...row.cells[0].dataset, ...heads[column].dataset, ...cell.dataset });
      cell.classList.toggle("muted", !kept);
      if (kept) {
        row.hidden = false;
        keptColumns.add(column);
      }
    });
  }
  heads.forEach((head, column) => {
    if (head.tagName === "TH") for (const row of table.rows) row.cells[column].hidden = !keptColumns.has(column);
  });
  table.style.setProperty("--subjects", keptColumns.size);
  table.parentElement.hidden = !keptColumns.size;
  return keptColumns.size > 0;
}

function applyFilters() {
  const kept = all(".matrix").map(filterMatrix);
  document.getElementById("no-match").hidden = kept.includes(true);
  for (const item of all(".problems li, .subjects li")) item.hidden = !keeps(item.dataset);
  for (const group of all(".problems")) {
    group.hidden = !keeps(group.dataset) || !group.querySelector("li:not([hidden])");
  }
}

const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

function stepToNextCell(event) {
  const step = ARROWS[event.key];
  const start = event.target.closest(".matrix td");
  if (!step || !start || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const rows = start.closest("table").rows;
  let [row, column] = [start.parentElement.rowIndex, start.cellIndex];
  for (let cell; (cell = rows[(row += step[0])]?.cells[(column += step[1])]); ) {
    const link = cell.querySelector("a");
    if (link?.offsetParent) return link.focus();
  }
}

if (filters) {
  const clauses = new Set(all(".matrix [data-clause]").map((head) => head.dataset.clause));
  filters.elements.clause.append(...[...clauses].map((clause) => new Option(clause, clause)));
  filters.addEventListener("input", applyFilters);
  filters.addEventListener("submit", (event) => event.preventDefault());
  filters.hidden = false;
  document.addEventListener("keydown", stepToNextCell);
}
