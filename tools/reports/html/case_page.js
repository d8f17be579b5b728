// One case: how it stands, and each step with the views that its answer allows.

const VERDICT_TONES = { agreed: "good", differed: "bad", known: "caution", unsupported: "caution" };

function badge(text, tone) {
  return html("span", { class: `badge ${tone}` }, text);
}

// Pairs of a name and a function that takes a width, with the most telling first.
function viewsOf(step, answer) {
  const timeline = timelineRows(step, answer);
  const graph = step.graph ?? graphOfAnswer(step, answer);
  const topology =
    typeof step.topology === "number" ? readTopology(step.topology) : topologyOfAnswer(answer);
  const isDeadlock = step.timeline?.deadlock || answer.error?.reason === "deadlock";
  const drawings = [
    isDeadlock && ["Deadlock", (width) => deadlockView(step, answer, width)],
    timeline && ["Timeline", (width) => timelineView(timeline, width)],
    answer.tiles?.some(Boolean) && ["Tiles", (width) => tilesView(step, answer, width)],
    graph && ["Graph", (width) => graphView(graph, width)],
  ].filter(Boolean);
  const machine = topology.devices.length > 0 && [
    "Topology",
    (width) => topologyView(step, answer, topology, width),
  ];
  const answers = ["Answer", () => answerView(step)];
  if (step.verdict) return [answers, ...drawings, machine].filter(Boolean);
  const isLayout =
    ["assign_cores", "plan_cores", "mesh", "tpu_rewrite"].includes(step.kind) && !answer.error;
  return [...drawings, ...(isLayout ? [machine, answers] : [answers, machine])].filter(Boolean);
}

function stepTabs(step, wantedView, onChoose) {
  const views = viewsOf(step, wholeValue(step.answer));
  const panel = html("div", { class: "view" });
  const show = ([name, draw]) => {
    for (const button of buttons) button.setAttribute("aria-pressed", button.textContent === name);
    // Those of the page and the step, and room for a scroll bar.
    const margins = 92;
    setChildren(panel, draw(Math.max(320, document.querySelector("main").clientWidth - margins)));
  };
  const buttons = views.map((view) =>
    html(
      "button",
      {
        onclick: () => {
          show(view);
          onChoose(view[0].toLowerCase());
        },
      },
      view[0],
    ),
  );
  show(views.find(([name]) => name.toLowerCase() === wantedView) ?? views[0]);
  return [html("div", { class: "tabs", role: "group", "aria-label": "Views" }, buttons), panel];
}

function stepContents(step, wantedView, onChoose) {
  const lacking = ["graph", "timeline", "topology"].filter((key) => step[key] === null);
  const messages = () => step.failures.map((text) => html("pre", { class: "problem" }, text));
  return [
    step.why && html("p", {}, step.why),
    step.differences && differencesTable(step),
    step.failures &&
      (step.differences
        ? disclosure({ class: "faint" }, "Messages, with file and line", messages)
        : messages()),
    step.notCompared &&
      html("p", { class: "faint" }, `Not compared: ${step.notCompared.join(", ")}`),
    stepTabs(step, wantedView, onChoose),
    (lacking.length > 0 || step.answer.cut === "lists") &&
      note(
        `Left out, to keep the report small: ${lacking.join(", ") || "drawings of the answer"}. ` +
          "Run this scenario alone for more.",
      ),
  ];
}

function stepGist({ refusal, timeNs }) {
  if (refusal) return `refused: ${refusal}`;
  return typeof timeNs === "number" ? formatTime(timeNs) : "";
}

function stepSections(row, steps, route) {
  const mostOpen = 3;
  const failing = [...steps.keys()].filter((i) => steps[i].failures);
  const open = steps[route.step]
    ? [route.step]
    : (failing.length > 0 ? failing : [...steps.keys()]).slice(0, mostOpen);
  return steps.map((step, i) =>
    disclosure(
      { class: "step", open: open.includes(i) },
      [
        html("strong", {}, `steps[${i}] ${step.kind}`),
        step.verdict
          ? badge(step.verdict, VERDICT_TONES[step.verdict])
          : step.failures && badge("failed", "bad"),
        html("span", { class: "faint" }, stepGist(step)),
      ],
      () =>
        stepContents(step, route.step === i && route.view, (view) =>
          history.replaceState(null, "", `#case=${row.number}&step=${i}&view=${view}`),
        ),
    ),
  );
}

// `times` are pairs of a time and a count, in order.
function sweepHistogram(times) {
  const [bins, binWidth, height] = [40, 12, 56];
  const [least, most] = [times[0][0], times.at(-1)[0]];
  const counts = new Array(bins).fill(0);
  for (const [time, count] of times)
    counts[Math.min(bins - 1, Math.floor(((time - least) / (most - least)) * bins))] += count;
  const bars = counts.map((count, i) => {
    const size = Math.max(1, (count / largest(counts)) * height);
    return svg(
      "rect",
      {
        class: count > 0 ? "bar" : "idle",
        x: i * binWidth,
        y: height - size,
        width: binWidth - 1,
        height: size,
      },
      svg("title", {}, counted(count, "seed")),
    );
  });
  return svg(
    "svg",
    { role: "img", "aria-label": "Seeds by time", width: bins * binWidth, height: height + 18 },
    bars,
    svg("text", { class: "faint", x: 0, y: height + 14 }, formatTime(least)),
    svg(
      "text",
      { class: "faint", x: bins * binWidth, y: height + 14, "text-anchor": "end" },
      formatTime(most),
    ),
  );
}

function sweepSection(sweep) {
  return html(
    "section",
    { class: "sweep" },
    html("h3", {}, "Sweep"),
    html("p", {}, sweep.text),
    sweep.times.length > 1 && [
      sweepHistogram(sweep.times),
      html("p", { class: "faint" }, "The seeds that passed, by their time."),
    ],
    sweep.failures.map(({ seed, message }) =>
      html("pre", { class: "problem" }, `seed ${seed}: ${message}`),
    ),
  );
}

function replayBox(command) {
  const text = html("pre", {}, command);
  const copy = () => {
    getSelection().selectAllChildren(text);
    // Where the browser refuses, the command stays selected, to be copied by hand.
    navigator.clipboard?.writeText(command).catch(() => {});
  };
  return html(
    "div",
    { class: "replay" },
    text,
    html("button", { onclick: copy, title: "Copy the command that replays it" }, "Copy"),
  );
}

function casePage(row, route) {
  const heading = [
    html("h2", {}, row.name),
    html(
      "p",
      {},
      badge(row.standing.name, row.standing.tone),
      html("span", { class: "faint" }, [row.file, ...(row.tags ?? [])].join(" · ")),
    ),
  ];
  const details = readCase(row);
  if (!details) {
    return [
      heading,
      row.cause && html("p", {}, row.cause),
      note("Its details are left out, to keep the report small. Run this scenario alone for them."),
    ];
  }
  const { expectedFailure } = details;
  const hasWronglyPassed = expectedFailure !== undefined && row.standing.name === "failed";
  return [
    heading,
    details.description && html("p", {}, details.description),
    details.isUpdated && html("p", {}, "Its expectations were updated."),
    expectedFailure !== undefined &&
      html(
        "p",
        { class: hasWronglyPassed ? "bad" : "caution" },
        `${hasWronglyPassed ? "It passed, but is marked as an expected failure" : "Expected to fail"}: ${expectedFailure}`,
      ),
    [details.badInput, ...(details.failures ?? [])].map(
      (text) => text && html("pre", { class: "problem" }, text),
    ),
    details.replay && replayBox(details.replay),
    details.assumptions?.map((text) => note(`Assumed: ${text}`)),
    details.drawingProblem &&
      note(`It could not be run again for its timeline: ${details.drawingProblem}`),
    details.sweep && sweepSection(details.sweep),
    stepSections(row, details.steps, route),
  ];
}
