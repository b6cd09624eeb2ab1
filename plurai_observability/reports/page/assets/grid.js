// The scenario × trial grid: its filters, its keys, and the address of the open trial.

const ROWS_PER_PAGE = 60;
const CELLS_PER_SIDE = 60;
const GROUP_TONES = {
  failing: "bad", regressed: "bad", flaky: "accent", suspect: "warn", unscored: "warn",
  "no longer scored": "warn", "never scored": "warn", passing: "good", fixed: "good",
};
const narrow = matchMedia("(max-width: 860px)");
const list = byId("rows");
const filter = { group: null, facet: null, hits: null };
let matching = rows;
let open = { row: null, cells: [] };
let latestSearch = 0;

function cellButtons(row, side, limit) {
  const all = row.sides[side];
  if (!all?.length) return el("span.cells.muted", {}, "–");
  const rank = (cell) => ["bad", "warn", "good"].indexOf(toneOf(cell.status));
  const cells = all.length > limit ? all.toSorted((a, b) => rank(a) - rank(b)).slice(0, limit) : all;
  const buttons = cells.map((cell) => {
    const tone = toneOf(cell.status);
    const title = `${row.sides.length > 1 ? `${SIDES[side]} trial` : "Trial"} ${cell.trial}: ${spoken(cell.status)}`;
    const dimmed = filter.hits && !filter.hits.has(cell) ? " dimmed" : "";
    const ariaCurrent = String(open.cells.includes(cell));
    const onclick = () => go(row, row.sides.map((_, at) => (at === side ? cell : chosen(row)[at])));
    return el("button", { className: `cell ${tone}${dimmed}`, title, ariaLabel: title, ariaCurrent, tabIndex: -1, onclick, cell }, MARKS[tone]);
  });
  return el("span.cells", {}, buttons, all.length > limit && el("span.muted", {}, `+${all.length - limit}`));
}

const strip = (row, limit) =>
  el("span.strip", {}, row.sides.map((_, side) => [side > 0 && el("span.muted", {}, "→"), cellButtons(row, side, limit)]));

function chosen(row) {
  if (row === open.row) return open.cells;
  return row.sides.map((cells, side) => {
    const usual = telling(row, side);
    return filter.hits && !filter.hits.has(usual) ? (cells?.find((cell) => filter.hits.has(cell)) ?? usual) : usual;
  });
}

function rowView(row) {
  const reason = telling(row, row.sides.length - 1)?.reason;
  const change = row.sides.length > 1 && row.group !== "unchanged" && badge(row.group, GROUP_TONES[row.group]);
  const name = el("button.name", { title: row.id, tabIndex: -1, onclick: () => go(row, chosen(row)) }, row.id);
  return el("li", { row }, name, strip(row, CELLS_PER_SIDE), (reason || change) && el("span.reason", {}, change, reason));
}

function drawMore() {
  const drawn = list.children.length;
  list.append(...matching.slice(drawn, drawn + ROWS_PER_PAGE).map(rowView));
  byId("more").hidden = list.children.length >= matching.length;
  markOpen();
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

function fitsFacet(row) {
  const { filter: kind, name } = filter.facet;
  return kind === "tag" ? row.tags.includes(name) : cellsOf(row).some((cell) => cell.unmet.includes(name));
}

function drawChips(candidates) {
  const counts = new Map(rows.map((row) => [row.group, 0]));
  for (const row of candidates) counts.set(row.group, counts.get(row.group) + 1);
  const chip = (content, isPressed, change, tone = "") =>
    el("button", { className: `chip ${tone}`, ariaPressed: String(isPressed), onclick: () => refilter(change) }, content);
  const groups = byId("groups");
  const focused = [...groups.children].indexOf(document.activeElement);
  const chips = [[null, candidates.length], ...counts].map(([group, count]) =>
    chip([group ?? "all", " ", el("b", {}, count.toLocaleString("en"))], filter.group === group, { group }, GROUP_TONES[group]),
  );
  if (filter.facet) {
    const { filter: kind, name } = filter.facet;
    chips.push(chip(`${kind === "tag" ? "tag" : "did not pass"}: ${name} ✕`, true, { facet: null }));
  }
  groups.replaceChildren(...chips);
  chips[Math.min(focused, chips.length - 1)]?.focus();
}

function refilter(change = {}) {
  Object.assign(filter, change);
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const isFound = (row) =>
    words.every((word) => summaryText(row).includes(word)) || (filter.hits && cellsOf(row).some((cell) => filter.hits.has(cell)));
  const candidates = rows.filter((row) => (!filter.facet || fitsFacet(row)) && isFound(row));
  matching = candidates.filter((row) => !filter.group || row.group === filter.group);
  drawChips(candidates);
  list.replaceChildren();
  drawMore();
  byId("scroller").scrollTop = 0;
  byId("count").textContent = `${matching.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
}

async function search() {
  const ticket = ++latestSearch;
  const phrase = byId("search").value.trim().toLowerCase();
  refilter({ hits: null });
  if (!phrase || !byId("deep").checked) return;
  const showProgress = (share) => (byId("count").textContent = `searching… ${Math.floor(share * 10) * 10}%`);
  showProgress(0);
  let drawn = 0;
  for await (const [hits, share] of searchConversations(phrase)) {
    if (ticket !== latestSearch) return;
    // A full page is left alone until the end, so that it can be read meanwhile.
    if (share === 1 || (hits.size > drawn && list.children.length < ROWS_PER_PAGE)) refilter({ hits });
    if (share < 1) showProgress(share);
    drawn = hits.size;
  }
}

function go(row, cells) {
  const address = `#${new URLSearchParams({ scenario: row.id, trial: cells.map((cell) => cell?.trial).join("-") })}`;
  // On a phone the trial covers the page, so the browser's Back button should close it.
  if (narrow.matches && !document.body.classList.contains("reading")) history.pushState("opened", "", address);
  else history.replaceState(history.state, "", address);
  show(row, cells, true);
}

function show(row, cells, isAsked) {
  open = { row, cells };
  document.body.classList.toggle("reading", isAsked);
  markOpen();
  if (isAsked && narrow.matches) pane.focus({ preventScroll: true });
  // A lone failed cell in that corner looks like a button that closes the pane.
  return drawPane(row, cells, cellsOf(row).length > 1 && strip(row, Infinity), close);
}

function close() {
  if (history.state === "opened") history.back();
  else if (narrow.matches) history.replaceState(null, "", "#");
  document.body.classList.remove("reading");
  markOpen()?.firstChild.focus();
}

function followAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const named = rows.find((row) => row.id === asked.get("scenario"));
  const row = named ?? open.row ?? rows[0];
  const numbers = (named && asked.get("trial")?.split("-").map(Number)) || [];
  const cells = row?.sides.map((all, side) => all?.find((cell) => cell.trial === numbers[side]) ?? chosen(row)[side]);
  if (row) show(row, cells, Boolean(named));
  if (named) byId("explorer").scrollIntoView({ block: "nearest" });
}

function stepScenario(step) {
  const at = Math.max(0, matching.indexOf(open.row) + step);
  if (!matching[at]) return;
  while (list.children.length <= at) drawMore();
  const isCovered = narrow.matches && document.body.classList.contains("reading");
  if (!isCovered) list.children[at].firstChild.focus();
  if (isCovered || !narrow.matches) go(matching[at], chosen(matching[at]));
  else show(matching[at], chosen(matching[at]), false);
}

/** In a comparison the arrows move through the new run's trials, and with Shift the old run's. */
function stepTrial(step, isOld) {
  const side = isOld ? 0 : open.cells.length - 1;
  const cells = open.row?.sides[side] ?? [];
  const next = cells[cells.indexOf(open.cells[side]) + step];
  if (next) go(open.row, open.cells.with(side, next));
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const inGrid = list.contains(event.target);
  const enter = () => stepScenario(matching.includes(open.row) ? 0 : 1);
  const read = () => (event.target.click(), pane.focus());
  const keys = event.target === byId("search")
    ? { ArrowDown: enter, Enter: enter }
    : {
        "/": () => byId("search").focus(),
        j: () => stepScenario(1),
        k: () => stepScenario(-1),
        ArrowLeft: () => stepTrial(-1, event.shiftKey),
        ArrowRight: () => stepTrial(1, event.shiftKey),
        Escape: close,
        ...(inGrid && { ArrowDown: () => stepScenario(1), ArrowUp: () => stepScenario(-1), Enter: read }),
      };
  if (!keys[event.key]) return;
  event.preventDefault();
  keys[event.key]();
}

for (const button of document.querySelectorAll("[data-filter]")) {
  button.onclick = () => {
    const { filter: kind, name } = button.dataset;
    if (kind !== "scenario") refilter({ facet: { filter: kind, name }, group: null });
    const row = kind === "scenario" ? rows.find((each) => each.id === name) : !narrow.matches && matching[0];
    if (row) go(row, chosen(row));
    byId("explorer").scrollIntoView({ block: "nearest" });
  };
}
byId("search").oninput = byId("deep").onchange = search;
byId("more").onclick = drawMore;
byId("skip").onclick = () => list.querySelector("[tabindex='0']")?.focus();
addEventListener("keydown", onKey);
addEventListener("popstate", followAddress);
refilter();
followAddress();
