// The scenario × trial grid, and the filters that narrow it.

const ROWS_PER_PAGE = 60;
const CELLS_PER_SIDE = 60;
const GROUP_TONES = {
  failing: "bad", regressed: "bad", flaky: "accent", suspect: "warn", doubtful: "warn", unscored: "warn",
  "not played": "warn", "no longer scored": "warn", "never scored": "warn", passing: "good", fixed: "good",
};
const list = byId("rows");
/** What the reader asked for. These are also its names in the page's address. */
const filter = { show: "", eval: "", tag: "", search: "", deep: "" };
/** What the search found: its words and phrase as patterns, and the cells whose trial has the phrase. */
let found = { words: [], phrase: null, hits: new Set() };
let matching = rows;
let open = { row: null, cells: [] };

const matchesSummary = (cell) => found.words.length > 0 && found.words.every((word) => word.test(joined(cellTexts(cell))));

/** The cells of a row that the filter is about, from the best reason to open one to the weakest. */
function wantedCells(cells) {
  const reasons = [
    (cell) => found.hits.has(cell),
    matchesSummary,
    (cell) => cell.failed.includes(filter.eval),
    (cell) => cell.undecided.includes(filter.eval),
  ];
  return reasons.reduce((kept, holds) => (kept.some(holds) ? kept.filter(holds) : kept), cells);
}

const cellsToOpen = (row) => row.sides.map((cells, side) => bestCell(row, side, wantedCells(cells ?? [])));

function cellButtons(row, side, limit) {
  const all = row.sides[side];
  if (!all?.length) return el("span.cells.muted", {}, "–");
  const rank = (cell) => ["bad", "warn", "good"].indexOf(toneOf(cell.status));
  const cells = all.length > limit ? all.toSorted((a, b) => rank(a) - rank(b)).slice(0, limit) : all;
  const wanted = new Set(wantedCells(cellsOf(row)));
  const buttons = cells.map((cell) => {
    const tone = toneOf(cell.status);
    const title = `${row.sides.length > 1 ? `${SIDES[side]} trial` : "Trial"} ${cell.trial}: ${spoken(cell.status)}`;
    const className = `cell ${tone}${wanted.has(cell) ? "" : " dimmed"}`;
    const ariaCurrent = String(open.cells.includes(cell));
    const onclick = () => go(row, (row === open.row ? open.cells : cellsToOpen(row)).with(side, cell));
    return el("button", { className, title, ariaLabel: title, ariaCurrent, tabIndex: -1, onclick, cell }, MARKS[tone]);
  });
  return el("span.cells", {}, buttons, all.length > limit && el("span.muted", {}, `+${all.length - limit}`));
}

const cellStrip = (row, limit) =>
  el("span.strip", {}, row.sides.map((_, side) => [side > 0 && el("span.muted", {}, "→"), cellButtons(row, side, limit)]));

function rowView(row) {
  const reason = cellsToOpen(row).at(-1)?.reason;
  const change = row.sides.length > 1 && row.group !== "unchanged" && badge(row.group, GROUP_TONES[row.group]);
  const onclick = () => go(row, row === open.row ? open.cells : cellsToOpen(row));
  const name = el("button.name", { tabIndex: -1, onclick }, row.id);
  return el("li", { row }, name, cellStrip(row, CELLS_PER_SIDE), (reason || change) && el("span.reason", {}, change, reason));
}

/** Draws whole pages of rows, until at least `count` are drawn. */
function drawRows(count) {
  const drawn = list.children.length;
  for (const row of matching.slice(drawn, Math.ceil(count / ROWS_PER_PAGE) * ROWS_PER_PAGE)) list.append(rowView(row));
  byId("more").hidden = list.children.length >= matching.length;
}

/** The grid is one stop for the Tab key: the open row, or else the first. */
function markOpen() {
  const current = [...list.children].find((item) => item.row === open.row);
  for (const item of list.children) {
    item.classList.toggle("open", item === current);
    item.firstChild.tabIndex = item === (current ?? list.firstChild) ? 0 : -1;
  }
  for (const button of list.querySelectorAll(".cell")) button.ariaCurrent = open.cells.includes(button.cell);
  return current;
}

/** Scrolls the grid alone, so that the page itself stays where the reader put it. */
function bringOpenRowIntoView() {
  drawRows(matching.indexOf(open.row) + 1);
  const item = markOpen();
  if (!item) return;
  const scroller = byId("scroller");
  const lowest = item.offsetTop + item.offsetHeight - scroller.clientHeight;
  scroller.scrollTop = Math.min(item.offsetTop, Math.max(scroller.scrollTop, lowest));
}

function drawChips(candidates) {
  const counts = new Map(rows.map((row) => [row.group, 0]));
  for (const row of candidates) counts.set(row.group, counts.get(row.group) + 1);
  const chip = (content, isPressed, change, tone = "") =>
    el("button", { className: `chip ${tone}`, ariaPressed: String(isPressed), onclick: () => changeFilter(change) }, content);
  const groups = byId("groups");
  const focused = [...groups.children].indexOf(document.activeElement);
  const chips = [["", candidates.length], ...counts].map(([group, count]) =>
    chip([group || "all", " ", el("b", {}, count.toLocaleString("en"))], filter.show === group, { show: group }, GROUP_TONES[group]),
  );
  if (filter.tag) chips.push(chip(`tag: ${filter.tag} ✕`, true, { tag: "" }));
  if (filter.eval) chips.push(chip(`did not pass: ${filter.eval} ✕`, true, { eval: "" }));
  groups.replaceChildren(...chips);
  chips[Math.min(focused, chips.length - 1)]?.focus();
}

const failedEval = (row) => cellsOf(row).some((cell) => cell.failed.includes(filter.eval));

function fitsFilter(row) {
  const cells = cellsOf(row);
  if (filter.tag && !row.tags.includes(filter.tag)) return false;
  if (filter.eval && !failedEval(row) && !cells.some((cell) => cell.undecided.includes(filter.eval))) return false;
  return found.words.every((word) => word.test(rowText(row))) || cells.some((cell) => found.hits.has(cell));
}

function drawGrid() {
  const candidates = rows.filter(fitsFilter);
  matching = candidates.filter((row) => !filter.show || row.group === filter.show);
  drawChips(candidates);
  list.replaceChildren();
  drawRows(1);
  markOpen();
  byId("scroller").scrollTop = 0;
  byId("count").textContent = `${matching.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
  byId("nothing").hidden = matching.length > 0;
  byId("nothing").textContent = `No scenario matches.${filter.search && !filter.deep ? " Tick “Search conversations too” to look inside the trials." : ""}`;
}

let latestFiltering = 0;

/** Draws the grid for `filter`. Resolves to false if a later filter has replaced this one. */
async function applyFilter() {
  const filtering = ++latestFiltering;
  const phrase = filter.search.trim();
  found = { words: phrase ? phrase.split(/\s+/).map(patternOf) : [], phrase: phrase && patternOf(phrase), hits: new Set() };
  drawGrid();
  if (!phrase || !filter.deep) return true;
  const showProgress = (share) => (byId("count").textContent = `searching… ${Math.floor(share * 10) * 10}%`);
  showProgress(0);
  let drawn = 0;
  for await (const [hits, share] of searchTrials(found.phrase)) {
    if (filtering !== latestFiltering) return false;
    found.hits = hits;
    // A full page is left alone until the end, so that it can be read meanwhile.
    if (share === 1 || (hits.size > drawn && list.children.length < ROWS_PER_PAGE)) drawGrid();
    if (share < 1) showProgress(share);
    drawn = hits.size;
  }
  return true;
}

/** What to mark in these trials. A search that only matched a row's id or tag marks nothing. */
function patternsFor(cells) {
  if (cells.some((cell) => found.hits.has(cell))) return [found.phrase];
  return cells.some((cell) => cell && matchesSummary(cell)) ? found.words : [];
}
