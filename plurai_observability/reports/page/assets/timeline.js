// Draws what happened in one trial.

const MARKS = { good: "✓", bad: "✕", warn: "?" };
const SHORT_VALUE = 200;
const CHANGES_SHOWN = 6;
const DIFFERENCES_SHOWN = 3;
const drawnEntries = new WeakMap();

const badge = (text, tone = "") => el("span", { className: `badge ${tone}` }, text);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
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

/**
 * Its content is drawn when it is first opened. `texts` is the data inside it, by which a search
 * knows whether to open it.
 */
function fold(summary, content, className = "", texts = []) {
  const node = el("details", { className, texts }, el("summary", {}, summary));
  let isDrawn = false;
  node.unfold = () => {
    if (!isDrawn) node.append(el("div.folded", {}, content()));
    isDrawn = node.open = true;
  };
  node.addEventListener("toggle", () => node.open && node.unfold());
  return node;
}

function value(text) {
  if (text.length <= SHORT_VALUE) return el("code", {}, text);
  return fold(el("code", {}, text.slice(0, SHORT_VALUE)), () => el("pre", {}, indented(text)), "long", text);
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
  return [changes.slice(0, CHANGES_SHOWN).map(line), fold(`${rest.length} more`, () => rest.map(line), "note", rest)];
}

function messageView([role, content, rest]) {
  return el("div.message", {}, el("div.label", {}, role), content && el("div.said", {}, content), rest && value(rest));
}

/** The page holds each message once, so a prompt is put together only when it is opened. */
function modelCallView(call, attempt) {
  const prompt = call.ranges?.flatMap(([start, stop]) => attempt.messages.slice(start, stop)) ?? call.input;
  const tools = call.tools.map((place) => attempt.tools[place]);
  const heading = call.ranges ? `Prompt, ${counted(prompt.length, "message")}` : "New messages; the whole prompt was not recorded";
  const answer = call.output ?? attempt.messages[call.answer];
  return [
    prompt.length > 0 && el("div.prompt", {}, turnHeading(heading), prompt.map(messageView)),
    tools.length > 0 && fold(`${counted(tools.length, "tool")} offered`, () => detailList(tools), "note"),
    call.parameters && pair("parameters", value(call.parameters)),
    call.reasoning && [turnHeading("Reasoning"), el("div.said", {}, call.reasoning)],
    answer && [turnHeading("Answer"), messageView(answer)],
  ];
}

/** The texts that this call added to the trial. Its other messages belong to earlier calls. */
function modelCallTexts(call, attempt) {
  const messages = [...call.input, call.output, ...attempt.messages.slice(...call.added)];
  return [call.reasoning, messages.map((message) => message?.slice(1))];
}

function entryView(entry, attempt) {
  const measures = entry.measures && el("span.measures", {}, entry.measures);
  if (entry.kind === "note") {
    return fold(entry.title, () => [changeList(entry.changes), detailList(entry.details)], "note", entryTexts(entry));
  }
  const badges = entry.badges.map((text, at) => badge(text, at ? "" : entry.tone));
  if (entry.actor) badges.push(badge(`by ${entry.actor}`, "accent"));
  const className = `entry ${entry.kind}${entry.tone && ` is-${entry.tone}`}`;
  if (entry.kind === "model") {
    const call = attempt.calls[entry.call];
    const summary = ["Model call ", el("b", {}, entry.title), measures && [" · ", measures], badges];
    const folded = fold(summary, () => modelCallView(call, attempt), "note call", modelCallTexts(call, attempt));
    return el("div", { className }, folded, entry.text && el("div.said", {}, entry.text));
  }
  const said = entry.text ? el("div.said", {}, entry.text) : !entry.facts.length && el("div.said.muted", {}, "no text");
  const node = el(
    "div",
    { className },
    el("div.who", {}, el("b", {}, entry.title), badges, measures),
    entry.kind === "tool" ? entry.text && pair("args", value(entry.text)) : said,
    entry.result !== null && pair("result", value(entry.result)),
    factList(entry.facts),
    entry.changes.length > 0 && pair("world", changeList(entry.changes)),
    entry.details.map(([label, text]) => fold(label, () => el("pre", {}, text), "note", text)),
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
  node.querySelector(".pair .note")?.unfold();
  node.classList.add("revealed");
  node.tabIndex = -1;
  node.focus({ preventScroll: true });
  node.scrollIntoView({ block: "center" });
}

function differenceView([path, expected, actual], attempt) {
  const [wanted, found] = markedValues(expected, actual);
  return el(
    "div.finding",
    {},
    path && el("div.subject", {}, el("code.path", {}, path), writerLink(path, attempt)),
    pair("expected", el("code.compared.good", {}, wanted)),
    pair("actual", el("code.compared.bad", {}, found)),
  );
}

function verdictView(verdict, attempt) {
  const tone = verdict.passed === null ? "warn" : verdict.passed ? "good" : "bad";
  const word = { good: "passed", bad: "failed", warn: "undecided" }[tone];
  const mark = el("span", { className: `mark ${tone}`, role: "img", ariaLabel: word }, MARKS[tone]);
  const head = [mark, el("b", {}, verdict.name), verdict.score && badge(verdict.score), tone === "warn" && badge(word, tone)];
  const draw = (differences) => differences.map((each) => differenceView(each, attempt));
  const rest = verdict.differences.slice(DIFFERENCES_SHOWN);
  const body = () => [
    verdict.comment && el("p.said", {}, verdict.comment),
    draw(verdict.differences.slice(0, DIFFERENCES_SHOWN)),
    rest.length > 0 && fold(`and ${rest.length.toLocaleString("en")} more`, () => draw(rest), "note", rest),
    verdict.unstored && el("p.said.muted", {}, `and ${verdict.unstored} more, which this run did not store. plurai rescore finds them again.`),
  ];
  const folded = verdict.passed ? verdictTexts(verdict) : [];
  return el(
    "div",
    { className: `verdict is-${tone}` },
    verdict.details.length || (verdict.passed && (verdict.comment || verdict.differences.length))
      ? fold(head, () => [verdict.passed && body(), detailList(verdict.details)], "", folded)
      : el("div.head", {}, head),
    !verdict.passed && body(),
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

const entriesView = (entries, attempt) => el("div.entries", {}, entries.map((entry) => entryView(entry, attempt)));
const turnHeading = (...content) => el("h3.turn", {}, content);

function attemptView(attempt) {
  return attempt.sections.map((section) => [turnHeading(section.title), entriesView(section.entries, attempt)]);
}

function notesView(attempt) {
  const replaced = (attempt.replaced ?? []).map((earlier, at) =>
    fold(
      `Attempt ${at + 1}: ${spoken(earlier.status)}, so it was played again`,
      () => [outcomeView(earlier), attemptView(earlier), notesView(earlier)],
      "note",
      attemptTexts(earlier),
    ),
  );
  const { support } = attempt;
  const supportTexts = support?.entries.map((entry) => [entry.text, modelCallTexts(attempt.calls[entry.call], attempt)]);
  return el(
    "div.notes",
    {},
    replaced,
    attempt.notes.map((entry) => entryView(entry, attempt)),
    support && fold(support.title, () => entriesView(support.entries, attempt), "note call", supportTexts),
    fold("Scenario and ids", () => detailList(attempt.scenario), "note"),
  );
}
