// Reads what case_writer.cc wrote. Only a case's first line is parsed before the case is opened.

// In the order of the C++ enum Standing. The list is sorted by rank.
const STANDINGS = [
  { name: "passed", mark: "✓", tone: "good", rank: 4 },
  { name: "failed", mark: "✗", tone: "bad", rank: 0 },
  { name: "failed as expected", mark: "~", tone: "caution", rank: 2 },
  { name: "unsupported", mark: "–", tone: "caution", rank: 3 },
  { name: "bad input", mark: "!", tone: "bad", rank: 1 },
];

function readSummary() {
  return JSON.parse(document.getElementById("summary-data").textContent);
}

function readRows() {
  const rows = Array.from(document.querySelectorAll("script[data-case]"), (element) => {
    const text = element.textContent;
    const row = JSON.parse(text.slice(0, text.indexOf("\n")));
    return { ...row, element, name: row.name || row.file, standing: STANDINGS[row.standing] };
  });
  return rows.sort((a, b) => a.standing.rank - b.standing.rank);
}

// Null if the budget had room only for its row.
function readCase(row) {
  const text = row.element.textContent;
  const { outcome, steps, drawings, ...shared } = JSON.parse(text.slice(text.indexOf("\n")));
  if (!outcome) return null;
  return {
    ...outcome,
    ...shared,
    steps: outcome.steps.map((step, i) => ({ ...step, ...steps[i], ...drawings?.[i], ...shared })),
  };
}

// Of a step's answer or question. Empty if it is abridged, since a drawing of that would mislead.
function wholeValue(json) {
  return json?.text && json.cut !== "lists" ? JSON.parse(json.text) : {};
}

function isMap(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function readTopology(number) {
  const topology = JSON.parse(document.getElementById(`topology-${number}`).textContent);
  topology.devices = topology.devices.map(([host, type, index, id, coords, core, slice]) => ({
    name: `${topology.hosts[host]}/device:${type}:${index}`,
    host: topology.hosts[host],
    type,
    id,
    coords,
    core,
    slice,
  }));
  return topology;
}

// Calls `visit` with each key and each string, at any depth.
function visitTexts(value, visit) {
  if (typeof value === "string") visit(value);
  if (typeof value !== "object" || value === null) return;
  for (const [key, child] of Object.entries(value)) {
    visit(key);
    visitTexts(child, visit);
  }
}

// For a case without its topology: the devices that the answer names, or else those it numbers.
function topologyOfAnswer(answer) {
  const fullName = /^(\/job:\w+\/replica:\d+\/task:\d+)\/device:(\w+):\d+$/;
  const named = new Map();
  // A refusal names only some of the devices at fault, and numbers them all.
  visitTexts({ ...answer, error: null }, (text) => {
    const [name, host, type] = text.match(fullName) ?? [];
    if (name) named.set(name, { name, host, type, id: null });
  });
  if (named.size > 0) return { isPartial: true, devices: [...named.values()] };
  const ids =
    answer.tiles?.map((_, id) => id) ?? answer.device_ids?.flat() ?? answer.error?.devices;
  const devices = (ids ?? []).toSorted((a, b) => a - b).map((id) => ({ name: "", host: "", id }));
  return { isPartial: true, devices };
}

// Each with the ids of the devices that hold it, in order of offset.
function distinctTiles(tiles) {
  const ids = tiles.map((_, id) => id).filter((id) => tiles[id]);
  const groups = groupBy(ids, (id) => `${tiles[id].offset} ${tiles[id].shape}`);
  const byOffset = (a, b) => a.offset.map((start, i) => start - b.offset[i]).find(Boolean) ?? 0;
  return [...groups.values()].map((holders) => ({ ...tiles[holders[0]], holders })).sort(byOffset);
}

// Node → device or host, from the answer to `place` or `partition`.
function placedNodes(answer) {
  if (isMap(answer.devices)) return Object.entries(answer.devices);
  return Object.entries(answer.parts ?? {}).flatMap(([part, nodes]) =>
    nodes.map((node) => [node, part]),
  );
}
