// A finding's heatmaps. Only an exact 0 is left blank, so that the faintest leak shows.

const MOST_NUMBERED = 8; // Cells a side, up to which each has room for its number.
const LINEAR_RANGE = 1000; // Amounts that span more than this are shaded by order of magnitude.
const SHADES = 16;
const SIDE = 170; // Of a drawn map, in its own units.
const DIGIT = 6.2; // The width of one, in those units.

function amount(value) {
  if (Number.isNaN(value)) return "?";
  const size = Math.abs(value);
  const text = !size ? "0" : size < 0.005 || size >= 1000 ? value.toExponential(0) : value.toFixed(size < 10 ? 2 : 0);
  return text.replace("e+", "e").replaceAll("-", "−");
}

/** A heatmap's cells, each with its place, its class, its shade from 0 to 1 and its meaning in words. */
function readMap(map, finding) {
  const values = map.values.map((row) => row.split(" ").map(Number));
  const sizes = values.flat().map(Math.abs).filter(Boolean);
  const [least, most] = [sizes.reduce((a, b) => Math.min(a, b), Infinity), sizes.reduce((a, b) => Math.max(a, b), 0)];
  const logarithmic = most / least > LINEAR_RANGE;
  const shade = (size) => (logarithmic ? Math.log(size / least) / Math.log(most / least) : size / most);
  const holds = (start, position) => position !== null && start <= position && position < start + map.step;
  const span = (start) => grouped(start) + (map.step > 1 ? ` to ${grouped(start + map.step - 1)}` : "");

  const cells = values.map((line, row) =>
    line.map((value, column) => {
      const [top, left] = [map.first_row + row * map.step, map.first_column + column * map.step];
      const wrong = value > 0 ? "leak" : "missing";
      const sort = Number.isNaN(value) ? "unread" : !value ? "zero" : map.shows === "wrong" ? wrong : "amount";
      const words = { unread: "not finite, or not read", zero: map.shows === "wrong" ? "right" : "exactly 0", amount: value };
      return {
        row, column, top, left, value, sort,
        shade: sort === "amount" ? shade(Math.abs(value)) : 0,
        named: holds(top, finding.query) && holds(left, finding.key),
        words: `${map.rows} ${span(top)}, ${map.columns} ${span(left)}: ${words[sort] ?? sort}`,
      };
    }),
  );
  return { cells, range: sizes.length ? `up to ${amount(most)}${logarithmic ? ", log scale" : ""}` : "all 0" };
}

function numberedMap(map, cells) {
  const signs = { leak: "+", missing: "−", zero: map.shows === "wrong" ? "·" : "0" };
  const entry = (cell) =>
    element(
      "td",
      { class: cell.sort + (cell.named ? " named" : ""), style: `--v:${cell.shade}`, title: cell.words },
      signs[cell.sort] ?? amount(cell.value),
    );
  return element(
    "table",
    { class: "heat", style: `--digits:${String(cells.at(-1)[0].top).length}` },
    element("tr", {}, element("td", {}), cells[0].map((cell) => element("th", { scope: "col" }, String(cell.left)))),
    cells.map((row) => element("tr", {}, element("th", { scope: "row" }, String(row[0].top)), row.map(entry))),
  );
}

/** An axis's labels, with their centres: the position that the finding names, and each end that has room. */
function ticks([namedAt, named], first, last, length, sizeOf) {
  const placed = [];
  for (const [at, position, sort] of [[namedAt, named, "chosen"], [0, first, ""], [length, last, ""]]) {
    const text = String(position);
    const half = sizeOf(text) / 2;
    const centre = Math.max(half, Math.min(at, length - half));
    const clear = placed.every(([other, words]) => Math.abs(other - centre) > half + sizeOf(words) / 2 + 2);
    if (at !== undefined && clear) placed.push([centre, text, sort]);
  }
  return placed;
}

function drawnMap(map, cells, finding, description, readout) {
  // Square cells, unless a few queries against many keys would make a sliver.
  const width = SIDE / Math.max(cells.length, cells[0].length);
  const height = Math.max(width, Math.min(24 / cells.length, 24));
  const [right, bottom] = [cells[0].length * width, cells.length * height];
  const box = ({ row, column }, inset = 0) =>
    `M${column * width + inset} ${row * height + inset}h${width - 2 * inset}v${height - 2 * inset}h${2 * inset - width}z`;

  const paths = new Map();
  for (const cell of cells.flat().filter((cell) => cell.sort !== "zero")) {
    const opacity = cell.sort === "amount" ? 0.22 + (0.78 * Math.round(cell.shade * SHADES)) / SHADES : 1;
    const slash = `M${cell.column * width} ${(cell.row + 1) * height}l${width} ${-height}`;
    const outline = cell.sort === "unread" ? slash : box(cell, cell.sort === "missing" ? 0.6 : 0);
    const key = `${cell.sort} ${opacity}`;
    paths.set(key, (paths.get(key) ?? "") + outline);
  }
  const named = cells.flat().find((cell) => cell.named);
  // A map of wrong cells is mostly blank, so a line shows where past and future meet.
  const diagonal = map.shows === "wrong" && map.first_row === map.first_column && cells.length === cells[0].length;
  const last = cells.at(-1).at(-1);
  const margin = 6 + DIGIT * String(last.top + map.step - 1).length;
  const [x, y] = named ? [(named.column + 0.5) * width, (named.row + 0.5) * height] : [];

  const point = (event) => {
    const frame = ground.getBoundingClientRect();
    const row = Math.floor(((event.clientY - frame.top) / frame.height) * cells.length);
    const column = Math.floor(((event.clientX - frame.left) / frame.width) * cells[0].length);
    readout.textContent = cells[row]?.[column]?.words ?? description;
  };
  const ground = element("rect", { class: "ground", width: right, height: bottom });
  return element(
    "svg",
    {
      class: "drawn", role: "img", "aria-label": `${map.title}: ${description}`,
      viewBox: `${-margin} -17 ${SIDE + margin + 5} ${bottom + 22}`,
      onpointermove: point, onpointerdown: point, onmouseleave: () => (readout.textContent = description),
    },
    ground,
    diagonal && element("path", { class: "diagonal", d: `M0 0L${right} ${bottom}` }),
    [...paths].map(([key, d]) => {
      const [sort, opacity] = key.split(" ");
      return element("path", { class: sort, opacity, d, "shape-rendering": sort === "unread" ? "auto" : "crispEdges" });
    }),
    named && element("circle", { class: "named", cx: x, cy: y, r: Math.max(7, width * 0.85) }),
    ticks([x, finding.key], map.first_column, last.left, right, (text) => text.length * DIGIT).map(([at, text, sort]) =>
      element("text", { class: sort, x: at, y: -7, "text-anchor": "middle" }, text)),
    ticks([y, finding.query], map.first_row, last.top, bottom, () => 10).map(([at, text, sort]) =>
      element("text", { class: sort, x: -5, y: at + 3.5, "text-anchor": "end" }, text)),
  );
}

function heatmapFigure(map, finding) {
  const { cells, range } = readMap(map, finding);
  const numbered = Math.max(cells.length, cells[0].length) <= MOST_NUMBERED;
  const present = new Set(cells.flat().map((cell) => cell.sort));
  const signs = numbered
    ? { leak: "+ leak", missing: "− missing", unread: "? not finite or not read" }
    : { leak: "■ leak", missing: "□ missing", unread: "╱ not finite or not read" };
  const description = [
    map.shows === "amount" && !numbered && range,
    map.shows === "wrong" && !present.has("leak") && !present.has("missing") && "none here",
    ...Object.keys(signs).filter((sort) => present.has(sort)).map((sort) => signs[sort]),
    map.step > 1 && `each cell covers ${map.step}×${map.step}`,
  ].filter(Boolean).join(" · ");
  const readout = element("p", { class: "readout" }, description);
  return element(
    "figure",
    {},
    element("figcaption", {}, element("b", {}, map.title), element("span", {}, `${map.rows} ↓  ${map.columns} →`)),
    numbered ? numberedMap(map, cells) : drawnMap(map, cells, finding, description, readout),
    readout,
  );
}

function heatmapFigures(heatmaps, finding) {
  const maps = heatmaps.filter((map) => map.values[0]);
  // Four maps stand two by two: the overview beside its zoom, and the expected beside the observed.
  if (maps.length === 4) maps.sort((a, b) => (b.shows === "wrong") - (a.shows === "wrong"));
  const widths = maps.map((map) => map.values[0].split(" ").length).filter((width) => width <= MOST_NUMBERED);
  const least = Math.max(140, ...widths.map((width) => 16 + 31 * width));
  const style = `--least:${least}px; --across:${maps.length === 3 ? 3 : 2}`;
  return element("div", { class: "figures", style }, maps.map((map) => heatmapFigure(map, finding)));
}
