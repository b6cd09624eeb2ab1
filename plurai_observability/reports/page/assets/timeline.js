// Draws what happened in one trial.

const MARKS = { good: "✓", bad: "✕", warn: "?" };
const SHORT_VALUE = 200;
const CHANGES_SHOWN = 6;
const drawnEntries = new WeakMap();

const badge = (text, tone = "") => el("span", { className: `badge ${tone}` }, text);
const spoken = (status) => status.replaceAll("_", " ");

/** Indents JSON by its tokens: parsing it would round large integers and reorder keys. */
function indented(text) {
  if (!/^[[{]/.test(text)) return text;
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const line = () => "\n" + "  ".repeat(depth);
  return text.replace(/"(?:[^"\\]|\\.)*"|\[\]|\{\}|[[\]{},:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return depth++, token + line();
    if (token === "}" || token === "]") return depth--, line() + token;
    if (token === ",") return token + line();
    return token === ":" ? ": " : token.trim();
  });
}

/** Its content is drawn when it is first opened. */
function fold(summary, content, className = "") {
  const node = el("details", { className }, el("summary", {}, summary));
  node.addEventListener("toggle", () => node.append(el("div.folded", {}, content())), { once: true });
  return node;
}

function value(text) {
  if (text.length <= SHORT_VALUE) return el("code", {}, text);
  return fold(el("code", {}, text.slice(0, SHORT_VALUE)), () => el("pre", {}, indented(text)), "long");
}

const pair = (label, ...content) => el("div.pair", {}, el("span.label", {}, label), el("div", {}, content));
const factList = (facts) => facts.map(([label, text]) => pair(label, value(text)));
const detailList = (details) =>
  details.map(([label, text]) => [el("div.label", {}, label), el("pre", {}, indented(text))]);

function changeList(changes) {
  const line = ([path, before, after]) =>
    el("div.change", {}, el("code.path", {}, path), before !== null && [el("del", {}, value(before)), "→"], el("ins", {}, value(after)));
  const rest = changes.slice(CHANGES_SHOWN);
  if (rest.length < 2) return changes.map(line);
  return [changes.slice(0, CHANGES_SHOWN).map(line), fold(`${rest.length} more`, () => rest.map(line), "note")];
}

function entryView(entry) {
  const measures = entry.measures && el("span.measures", {}, entry.measures);
  if (entry.kind === "note") {
    return fold([entry.title, measures && " · ", measures], () => [changeList(entry.changes), detailList(entry.details)], "note");
  }
  const badges = entry.badges.map((text, at) => badge(text, entry.failed && !at ? "bad" : ""));
  const isTool = entry.kind === "tool";
  const said = entry.text ? el("div.said", {}, entry.text) : !entry.facts.length && el("div.said.muted", {}, "no text");
  const node = el(
    "div",
    { className: `entry ${entry.kind}${entry.failed ? " failed" : ""}` },
    el("div.who", {}, el("b", {}, entry.title), badges, measures),
    isTool ? entry.text && pair("args", value(entry.text)) : said,
    entry.result !== null && pair("result", value(entry.result)),
    factList(entry.facts),
    entry.changes.length > 0 && pair("world", changeList(entry.changes)),
    entry.details.map(([label, text]) => fold(label, () => el("pre", {}, text), "note")),
  );
  drawnEntries.set(entry, node);
  return node;
}

/** Leads from a wrong field to the last call that wrote it. */
function writerLink(subject, attempt) {
  const within = (inner, outer) => inner === outer || [".", "["].some((next) => inner.startsWith(outer + next));
  const holdsIt = ([path]) => within(subject, path) || within(path, subject);
  for (const section of attempt.sections.toReversed()) {
    const entry = section.entries.findLast((each) => each.changes.some(holdsIt));
    if (entry) return el("button.link", { onclick: () => reveal(entry) }, `written by ${entry.title} in ${section.title.toLowerCase()} ↓`);
  }
  return null;
}

function reveal(entry) {
  pane.querySelector(".revealed")?.classList.remove("revealed");
  const node = drawnEntries.get(entry);
  for (let parent = node; parent; parent = parent.parentElement) if (parent.matches("details")) parent.open = true;
  node.querySelector(".pair .note")?.setAttribute("open", "");
  node.classList.add("revealed");
  node.tabIndex = -1;
  node.focus({ preventScroll: true });
  node.scrollIntoView({ block: "center" });
}

function findingView(finding, attempt) {
  if (typeof finding === "string") return el("p.said", {}, finding);
  const [subject, expected, actual] = finding;
  return el(
    "div.finding",
    {},
    subject && el("div.subject", {}, el("code.path", {}, subject), writerLink(subject, attempt)),
    pair("expected", el("code.good", {}, expected)),
    pair("actual", el("code.bad", {}, actual)),
  );
}

function verdictView(verdict, attempt) {
  const tone = verdict.passed === null ? "warn" : verdict.passed ? "good" : "bad";
  const word = { good: "passed", bad: "failed", warn: "undecided" }[tone];
  const mark = el("span", { className: `mark ${tone}`, role: "img", ariaLabel: word }, MARKS[tone]);
  const head = [mark, el("b", {}, verdict.name), verdict.score && badge(verdict.score), tone === "warn" && badge(word, tone)];
  const findings = verdict.findings.map((finding) => findingView(finding, attempt));
  const rest = verdict.passed ? findings : [];
  return el(
    "div",
    { className: `verdict is-${tone}` },
    verdict.details.length || rest.length ? fold(head, () => [rest, detailList(verdict.details)]) : el("div.head", {}, head),
    !verdict.passed && findings,
  );
}

function outcomeView(attempt) {
  const tone = toneOf(attempt.status);
  const whose = attempt.owner ? `${attempt.owner} fault` : spoken(attempt.status);
  const rank = (verdict) => (verdict.passed === null ? 1 : verdict.passed ? 2 : 0);
  return el(
    "div.outcome",
    {},
    attempt.reason &&
      el(
        "div",
        { className: `verdict is-${tone}` },
        el("div.head", {}, el("b.whose", {}, whose), tone === "warn" && badge("not counted against the agent")),
        el("p.said", {}, attempt.reason),
      ),
    attempt.verdicts.toSorted((a, b) => rank(a) - rank(b)).map((verdict) => verdictView(verdict, attempt)),
    attempt.facts.length > 0 && el("div.facts", {}, factList(attempt.facts)),
  );
}

const entriesView = (entries) => el("div.entries", {}, entries.map(entryView));
const turnHeading = (...content) => el("h3.turn", {}, content);

function attemptView(attempt) {
  return attempt.sections.map((section) => [turnHeading(section.title), entriesView(section.entries)]);
}

function notesView(trial) {
  const replaced = (trial.replaced ?? []).map((attempt, at) =>
    fold(
      `Attempt ${at + 1}: ${spoken(attempt.status)}, so it was played again`,
      () => [outcomeView(attempt), attemptView(attempt), notesView(attempt)],
      "note",
    ),
  );
  return el("div.notes", {}, replaced, trial.notes.map(entryView));
}
