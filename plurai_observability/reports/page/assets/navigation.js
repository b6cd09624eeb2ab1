// Opens trials, by mouse, key or address. The address always holds the filter and the open trial.

const narrow = matchMedia("(max-width: 860px)");
const isReading = () => document.body.classList.contains("reading");
let latestNavigation = 0;
let lastGesture = null;

/**
 * Adds a step to the browser's history. Steps of one `gesture` in a row, such as the letters of a
 * search, make a single step. On a phone the trial covers the page, so it is in the address only
 * while it is being read, and all that is read before closing it is a single step.
 */
function remember(gesture = null) {
  const values = Object.entries(filter).filter(([, value]) => value);
  if (open.row && (!narrow.matches || isReading())) {
    values.unshift(["scenario", open.row.id], ["trial", open.cells.map((cell) => cell?.trial).join("-")]);
  }
  const address = `#${new URLSearchParams(values)}`;
  const isCovered = narrow.matches && isReading();
  const wasCovered = narrow.matches && new URLSearchParams(location.hash.slice(1)).has("scenario");
  if (wasCovered || (gesture && gesture === lastGesture)) history.replaceState(history.state, "", address);
  else if (address !== (location.hash || "#")) history.pushState(isCovered ? "opened" : null, "", address);
  lastGesture = gesture;
  byId("stale").hidden = true;
}

function show(row, cells, isAsked) {
  latestNavigation++;
  open = { row, cells };
  document.body.classList.toggle("reading", isAsked);
  bringOpenRowIntoView();
  if (isAsked && narrow.matches) pane.focus({ preventScroll: true });
  // A lone failed cell in that corner would look like a button that closes the pane.
  drawPane(row, cells, cellsOf(row).length > 1 && cellStrip(row, Infinity), close, patternsFor(cells));
}

function go(row, cells, gesture) {
  show(row, cells, true);
  remember(gesture);
}

function close() {
  if (narrow.matches && isReading()) {
    document.body.classList.remove("reading");
    if (history.state === "opened") history.back();
    else remember();
  }
  markOpen()?.firstChild.focus();
}

/** The row to open for the filter. A row in which the eval failed beats one where it is undecided. */
const firstMatch = () => matching.find(failedEval) ?? matching[0];

async function changeFilter(change, gesture = null) {
  Object.assign(filter, change);
  // Setting the box to the text that it has would move the cursor.
  if (byId("search").value !== filter.search) byId("search").value = filter.search;
  const navigation = latestNavigation;
  if (!(await applyFilter())) return;
  // The reader may have opened a trial while the search went on.
  const best = matching.includes(open.row) && !change.eval ? open.row : firstMatch();
  // When nothing matches, the open trial is drawn again, without the marks of an earlier search.
  const row = navigation === latestNavigation && (best ?? open.row);
  if (row) {
    const stays = !best || (row === open.row && !filter.search && !filter.eval);
    show(row, stays ? open.cells : cellsToOpen(row), false);
  }
  remember(gesture);
}

/** Takes the filter from the address, and returns what of it this report does not have. */
function readFilter(asked) {
  const buttons = [...document.querySelectorAll("[data-filter=eval]")];
  const isKnown = {
    show: (name) => rows.some((row) => row.group === name),
    tag: (name) => rows.some((row) => row.tags.includes(name)),
    eval: (name) =>
      buttons.some((button) => button.dataset.name === name) ||
      rows.flatMap(cellsOf).some((cell) => [...cell.failed, ...cell.undecided].includes(name)),
  };
  const missing = [];
  for (const key in filter) {
    filter[key] = asked.get(key) ?? "";
    if (!filter[key] || (isKnown[key]?.(filter[key]) ?? true)) continue;
    missing.push(key === "show" ? `scenario that is “${filter[key]}”` : `${key} “${filter[key]}”`);
    filter[key] = "";
  }
  byId("search").value = filter.search;
  byId("deep").checked = Boolean(filter.deep);
  return missing;
}

async function followAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const before = JSON.stringify(filter);
  const missing = readFilter(asked);
  lastGesture = null;
  const isDrawn = list.children.length > 0 && JSON.stringify(filter) === before;
  if (!isDrawn && !(await applyFilter())) return;
  const named = rows.find((row) => row.id === asked.get("scenario"));
  if (asked.has("scenario") && !named) missing.push(`scenario “${asked.get("scenario")}”`);
  const row = named ?? (narrow.matches && open.row ? open.row : (firstMatch() ?? rows[0]));
  const numbers = (named && asked.get("trial")?.split("-")) || [];
  const cells = row?.sides.map((all, side) => {
    const cell = all?.find((each) => String(each.trial) === numbers[side]);
    if (numbers[side] && !cell) missing.push(`trial ${numbers[side]} of “${row.id}”`);
    return cell ?? cellsToOpen(row)[side];
  });
  byId("stale").hidden = !missing.length;
  byId("stale").textContent = `This report has no ${missing.join(", and no ")}. The link may be from another run.`;
  // On a phone an open trial would cover that notice.
  if (row) show(row, cells, Boolean(named) && !missing.length);
  if (!narrow.matches && asked.size) byId("explorer").scrollIntoView({ block: "nearest" });
  else if (missing.length) byId("stale").scrollIntoView({ block: "nearest" });
}

function stepScenario(step) {
  const at = Math.max(0, matching.indexOf(open.row) + step);
  const row = matching[at];
  if (!row) return;
  const cells = row === open.row ? open.cells : cellsToOpen(row);
  const isCovered = narrow.matches && isReading();
  if (isCovered || !narrow.matches) go(row, cells, "keys");
  else show(row, cells, false);
  if (!isCovered) list.children[at].firstChild.focus();
}

/** In a comparison the arrows move through the new run's trials, and with Shift the old run's. */
function stepTrial(step, isOld) {
  const side = isOld ? 0 : open.cells.length - 1;
  const cells = open.row?.sides[side] ?? [];
  const next = cells[cells.indexOf(open.cells[side]) + step];
  if (next) go(open.row, open.cells.with(side, next), "keys");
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
  button.onclick = async () => {
    const { filter: kind, name } = button.dataset;
    const cleared = { show: "", eval: "", tag: "", search: "" };
    lastGesture = null;
    await changeFilter(kind === "scenario" ? cleared : { ...cleared, [kind]: name }, "overview");
    const row = kind === "scenario" ? rows.find((each) => each.id === name) : kind === "eval" && firstMatch();
    if (row) go(row, cellsToOpen(row), narrow.matches ? null : "overview");
    byId("explorer").scrollIntoView({ block: "nearest" });
  };
}
byId("search").oninput = byId("deep").onchange = () =>
  changeFilter({ search: byId("search").value, deep: byId("deep").checked ? "1" : "" }, "search");
byId("more").onclick = () => (drawRows(list.children.length + 1), markOpen());
byId("skip").onclick = () => list.querySelector("[tabindex='0']")?.focus();
addEventListener("keydown", onKey);
addEventListener("popstate", followAddress);
followAddress();
