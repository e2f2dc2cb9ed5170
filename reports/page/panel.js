// The panel that a cell opens. The address names the open cell, so any cell can be linked to.

async function unpack(id) {
  const bytes = Uint8Array.from(atob(document.getElementById(id).textContent), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();
}

const panel = document.getElementById("panel");
const roomBeside = matchMedia("(min-width: 1100px)");
const [cellsText, attachmentsText] = await Promise.all([unpack("cells"), unpack("attachments")]);
const cells = new Map(Object.entries(JSON.parse(cellsText)));
const attachments = attachmentsText.split("\n");
const attachmentLines = JSON.parse(attachments.pop());
let opener = null;

const attachment = (name) => (name in attachmentLines ? JSON.parse(attachments[attachmentLines[name]]) : null);
const aside = (text) => element("p", { class: "aside" }, text);
const leftOut = (what) => aside(`${what} did not fit in this page. results.json has them, as does a report of fewer subjects.`);
const section = (title, ...children) => element("section", {}, element("h3", {}, title), ...children);

function copyButton(label, text) {
  const copy = async ({ target }) => {
    try {
      await navigator.clipboard.writeText(text);
      target.textContent = "Copied";
    } catch {
      prompt("Copy this:", text); // Browsers keep the clipboard from pages served over plain HTTP.
    }
    setTimeout(() => (target.textContent = label), 1500);
  };
  return element("button", { type: "button", onclick: copy }, label);
}

function fact([label, text]) {
  const code = ["replay", "module"].includes(label) && element("code", {}, text);
  const value = label === "replay" ? element("div", { class: "command" }, code, copyButton("Copy", text)) : code || text;
  return [element("dt", {}, label), element("dd", {}, value)];
}

function findingSection(finding, heatmaps) {
  return section(
    finding.seen,
    element("dl", { class: "facts" }, finding.facts.flatMap(fact)),
    heatmaps ? heatmapFigures(heatmaps, finding) : finding.drawn && leftOut("Its heatmaps"),
  );
}

function failuresSection({ signatures, otherSignatures }) {
  const item = ([signature, count, first]) =>
    element("li", {}, element("b", {}, count), `: ${signature}`, aside(`First: ${first}`));
  return section(
    "How the cases fail",
    element("ul", { class: "signatures" }, signatures.map(item), otherSignatures && element("li", {}, `And ${grouped(otherSignatures)} more.`)),
  );
}

function coverageSection(result, cases) {
  // A case that is not among the failures may be the one that an error cut short.
  const sound = result.outcome === "error" ? "unsupported" : "pass";
  const item = ([label, signature]) =>
    element("li", { class: `mark ${signature === undefined ? sound : "fail"}` }, label, signature && `: ${signature}`);
  const list = cases ? element("ul", { class: "cases" }, cases.map(item)) : leftOut("The cases");
  return section(
    "What was covered",
    element("p", {}, result.coverage),
    result.cases && element("details", {}, element("summary", {}, `Every case (${grouped(result.cases)})`), list),
  );
}

function resultParts(result, link) {
  const cases = `${grouped(result.cases)} case${result.cases === 1 ? "" : "s"}`;
  const extent = result.cases && `${result.failed ? `in ${grouped(result.failed)} of ` : ""}${cases} · ${result.seconds} s`;
  return [
    element("p", { class: `status mark ${result.outcome}` }, result.outcome, " ", element("span", {}, extent)),
    result.message && element("pre", { class: "message" }, result.message),
    ...result.findings.map((finding, number) => findingSection(finding, attachment(`${link} ${number}`))),
    result.failed > result.findings.length && failuresSection(result),
    (result.cases || result.coverage) && coverageSection(result, attachment(link)),
  ];
}

function readingSection({ reading, result, clause }) {
  const holds = { true: "The sentence holds.", false: "The sentence does not hold.", null: "It could not be measured." };
  const gate = result ? "" : ` This affects the verdict only with --require ${clause}.`;
  return section(`Observed: ${reading.value}`, element("p", {}, reading.detail), aside(holds[reading.holds] + gate));
}

function comparisonSection(clause) {
  const alike = new Map();
  for (const { subject, reading, clause: name } of cells.values()) {
    if (reading && name === clause) alike.set(reading.value, [...(alike.get(reading.value) ?? []), subject]);
  }
  const rows = [...alike].flatMap(([value, names]) => [element("dt", {}, value), element("dd", {}, names.join(", "))]);
  return alike.size > 1 && section("Across this run", element("dl", { class: "comparison" }, rows));
}

function panelParts(cell, link) {
  return [
    element(
      "header",
      {},
      element("h2", { id: "panel-title" }, cell.clause, element("span", {}, ` on ${cell.subject}`)),
      copyButton("Copy link", location.href),
      element("button", { type: "button", "aria-label": "Close", onclick: leavePanel }, "✕"),
    ),
    element("p", {}, cell.sentence.replaceAll("`", "")),
    ...(cell.result ? resultParts(cell.result, link) : []),
    cell.reading && readingSection(cell),
    cell.reading && comparisonSection(cell.clause),
    cell.notes.length && section("Notes on this subject", cell.notes.map((note) => element("p", { class: "note" }, note))),
  ].filter(Boolean);
}

/** Opens the cell that the address names, or closes the panel if it names none. */
function followAddress() {
  const cell = cells.get(location.hash);
  document.querySelector(".cell[aria-current]")?.removeAttribute("aria-current");
  panel.close();
  if (!cell) return;
  const link = all(".cell").find((link) => link.hash === location.hash);
  link.setAttribute("aria-current", "true");
  if (opener?.hash !== location.hash) opener = link;
  panel.replaceChildren(...panelParts(cell, location.hash));
  if (roomBeside.matches) panel.show();
  else panel.showModal();
  opener.scrollIntoView({ block: "nearest" });
  panel.scrollTop = 0;
  panel.focus();
}

function leavePanel() {
  history.replaceState(null, "", location.href.split("#")[0]);
  followAddress();
  opener.focus();
}

panel.tabIndex = -1;
addEventListener("hashchange", followAddress);
roomBeside.addEventListener("change", followAddress);
panel.addEventListener("cancel", leavePanel);
addEventListener("keydown", (event) => event.key === "Escape" && panel.open && leavePanel());
addEventListener("click", (event) => {
  opener = event.target.closest("a") ?? opener;
  const onBackdrop = event.target === panel && event.clientX < panel.offsetLeft;
  if (onBackdrop) leavePanel();
});
followAddress();
