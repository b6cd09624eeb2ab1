// The page's data, and the one way that text gets into the document.

const byId = (id) => document.getElementById(id);
const { labels, rows } = JSON.parse(byId("index").textContent);
const chunks = document.querySelectorAll("script.chunk");
const CHUNKS_KEPT = 8;
const unpacked = new Map();

/** Strings among the children become text nodes, so nothing is ever parsed as HTML. */
function el(name, properties, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  Object.assign(node, properties);
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

async function unpack(number) {
  const binary = atob(chunks[number].textContent);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

async function loadTrial({ place: [number, position] }) {
  if (!unpacked.has(number)) {
    if (unpacked.size >= CHUNKS_KEPT) unpacked.delete(unpacked.keys().next().value);
    unpacked.set(number, unpack(number));
  }
  return (await unpacked.get(number))[position];
}

const cellsOf = (row) => row.sides.flatMap((cells) => cells ?? []);

function toneOf(status) {
  if (status === "passed") return "good";
  return ["failed", "agent_raised", "timed_out"].includes(status) ? "bad" : "warn";
}

/** The trial that a reader wants first: a failure, or on a comparison's old side a contrast. */
function telling(row, side) {
  const cells = row.sides[side] ?? [];
  const isOld = side < row.sides.length - 1;
  const other = isOld ? telling(row, side + 1) : undefined;
  const tones = other && other.status !== "passed" ? ["good", "bad"] : ["bad", "warn"];
  if (!isOld && row.group === "fixed") tones.unshift("good");
  for (const tone of tones) {
    const fitting = cells.filter((cell) => toneOf(cell.status) === tone);
    // Trials of one number play the same script.
    if (fitting.length) return fitting.find((cell) => cell.trial === other?.trial) ?? fitting[0];
  }
  return cells[0];
}

function summaryText(row) {
  const outcomes = cellsOf(row).flatMap((cell) => [cell.status, cell.reason, ...cell.unmet]);
  row.text ??= [row.id, row.set, ...row.tags, ...new Set(outcomes)].join("\n").toLowerCase();
  return row.text;
}

/** The cells whose conversation holds the phrase, or null if `isStale` stopped the search. */
async function searchConversations(phrase, isStale, onProgress) {
  const holds = (value) =>
    typeof value === "string" ? value.toLowerCase().includes(phrase) : Array.isArray(value) && value.some(holds);
  const mentions = (entry) =>
    holds([entry.text, entry.result, entry.facts, entry.changes, entry.kind === "tool" && entry.title]);
  const places = new Set();
  for (let number = 0; number < chunks.length; number++) {
    const trials = await unpack(number);
    if (isStale()) return null;
    onProgress(number / chunks.length);
    trials.forEach((trial, position) => {
      if (trial.sections.some((section) => section.entries.some(mentions))) places.add(`${number},${position}`);
    });
  }
  return new Set(rows.flatMap(cellsOf).filter((cell) => places.has(String(cell.place))));
}
