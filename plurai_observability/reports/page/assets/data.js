// The page's data, and the one way that text gets into the document.

const byId = (id) => document.getElementById(id);
const { labels, rows } = JSON.parse(byId("index").textContent);
const chunks = document.querySelectorAll("script.chunk");
const CHUNKS_KEPT = 8;
const PROGRESS_MS = 300;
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
  // Read by hand: going through a Response takes twice as long.
  const { readable, writable } = new DecompressionStream("gzip");
  const [reader, writer, decoder] = [readable.getReader(), writable.getWriter(), new TextDecoder()];
  writer.write(bytes);
  writer.close();
  let json = "";
  for (let part; !(part = await reader.read()).done; ) json += decoder.decode(part.value, { stream: true });
  return JSON.parse(json);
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

function conversationText(trial) {
  const said = trial.sections.flatMap((section) =>
    section.entries.map((entry) => [entry.text, entry.result, entry.facts, entry.changes, entry.kind === "tool" ? entry.title : ""]),
  );
  return said.flat(Infinity).join("\n").toLowerCase();
}

/** Unpacking is nearly all of a search's time, so it is done once: a promise for each chunk. */
const conversations = [];

/** Yields the cells whose conversation holds the phrase, now and then, with the share searched. */
async function* searchConversations(phrase) {
  // In the grid's order, so that the failures are found first.
  const byChunk = [...Map.groupBy(rows.flatMap(cellsOf), (cell) => cell.place[0])];
  const hits = new Set();
  let due = performance.now() + PROGRESS_MS;
  for (const [done, [number, cells]] of byChunk.entries()) {
    const texts = await (conversations[number] ??= unpack(number).then((trials) => trials.map(conversationText)));
    for (const cell of cells) if (texts[cell.place[1]].includes(phrase)) hits.add(cell);
    if (performance.now() > due) {
      yield [hits, done / chunks.length];
      // Lets the browser draw, and take the next key.
      await new Promise((resume) => setTimeout(resume));
      due = performance.now() + PROGRESS_MS;
    }
  }
  yield [hits, 1];
}
