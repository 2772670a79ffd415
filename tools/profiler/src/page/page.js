"use strict";
// Names and source text reach the page as text nodes only.
const { kernels, summaries, sources } = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const CONTEXT = 3;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const whole = (count) => count.toLocaleString("en");
const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);
const laneUse = (it) => `${((100 * it.active_lanes) / (32 * it.instructions)).toFixed(1)}%`;

// Each column's title, the count that it needs to be above 0, and its text.
const COLUMNS = [
  ["global bytes", "global_requests", (it) => whole(32 * it.sectors)],
  ["excess sectors", "global_requests", (it) => whole(it.excess_sectors)],
  ["FLOPs", "flops", (it) => whole(it.flops)],
  ["instructions", "instructions", (it) => whole(it.instructions)],
  ["lane use", "instructions", laneUse],
  ["diverged", "branches", (it) => `${whole(it.divergent_branches)} of ${whole(it.branches)}`],
  ["idle lanes", "branches", (it) => whole(it.idle_lanes)],
  ["bank conflicts", "shared_requests", (it) => whole(it.bank_conflicts)],
];
const METRICS = {
  instructions: (it) => it.instructions,
  "idle lanes, by the branch to blame": (it) => it.idle_lanes,
  "idle lanes, where they idle": (it) => 32 * it.instructions - it.active_lanes,
  "global bytes": (it) => it.sectors,
  "excess sectors": (it) => it.excess_sectors,
  FLOPs: (it) => it.flops,
  "bank conflicts": (it) => it.bank_conflicts,
};

const current = () => kernels[byId("kernel").selectedIndex];
const columnsOf = (kernel) => COLUMNS.filter(([, needs]) => kernel.counts[needs]);
const lineHue = (line) => (205 + line * 137.5) % 360;

// The colour of each of these by the chosen metric, relative to the highest.
function heatAmong(all) {
  const metric = METRICS[byId("metric").value];
  const highest = all.reduce((most, it) => Math.max(most, metric(it.counts)), 1);
  return (it) => `color-mix(in srgb, var(--hot) ${((55 * metric(it.counts)) / highest).toFixed(1)}%, var(--paper))`;
}

function drawTotals(kernel) {
  const launches = kernel.launches === 1 ? "1 launch" : `${whole(kernel.launches)} launches, the first`;
  byId("launch").textContent = `${launches} with grid (${kernel.grid}) and block (${kernel.block})`;
  // Each run has a row, so that kernels can be compared with each other and with the baseline.
  const row = (kind, name, texts) => html("tr", { class: kind }, html("td", { class: "code", title: name }, name), ...texts.map((it) => html("td", {}, it ?? "")));
  const grouped = (text) => (/^\d+$/.test(text) ? whole(Number(text)) : text);
  const rows = summaries.flatMap(({ name, other, figures }, index) => {
    const own = row(kernels[index] === kernel ? "line current" : "line", name, figures.map((it) => grouped(it.value)));
    own.onclick = () => ((byId("kernel").selectedIndex = index), draw());
    if (other === null) return [own];
    return [own, row("ptx", `before: ${other}`, figures.map((it) => grouped(it.baseline))), row("ptx", "ratio", figures.map((it) => it.ratio))];
  });
  const head = html("tr", {}, html("th", { class: "code" }, "for each launch"), ...summaries[0].figures.map((it) => html("th", {}, it.name)));
  byId("totals").replaceChildren(html("table", {}, head, ...rows));
}

function drawSource(kernel) {
  const columns = columnsOf(kernel);
  const heat = heatAmong(kernel.lines);
  const row = (kind, number, text, counts) => {
    const cell = ([title, needs, show]) =>
      html("td", { class: title === "diverged" && counts?.divergent_branches ? "parted" : "" }, counts?.[needs] ? show(counts) : "");
    const code = html("td", { class: "code", title: text.trim() }, text);
    return html("tr", { class: kind }, html("td", { class: "number" }, `${number}`), code, ...columns.map(cell));
  };
  const codeRow = (line, index) => {
    const element = row("line", line.line, line.text ?? "", line.counts);
    element.id = `line-${index}`;
    element.tabIndex = 0;
    element.children[0].style.borderLeft = `5px solid hsl(${lineHue(index)} 60% 52%)`;
    element.children[1].style.background = heat(line);
    let opened = [];
    element.onclick = () => {
      opened.forEach((it) => it.remove());
      const own = opened.length ? [] : kernel.instructions.filter((it) => it.line === index);
      opened = own.map((it) => row("ptx", `ptx:${it.ptx_line}`, it.text, it.counts));
      element.after(...opened);
    };
    element.onkeydown = (event) => event.key === "Enter" && element.click();
    return element;
  };

  const body = html("tbody", {});
  body.append(html("tr", {}, html("th", {}, "line"), html("th", { class: "code" }), ...columns.map(([title]) => html("th", {}, title))));
  const files = Map.groupBy(kernel.lines.entries(), ([, line]) => line.file);
  const weight = ([, lines]) => lines.reduce((sum, [, line]) => sum + line.counts.instructions, 0);
  for (const [file, lines] of [...files].sort((a, b) => weight(b) - weight(a))) {
    body.append(html("tr", { class: "file" }, html("td", { colspan: columns.length + 2 }, file)));
    const source = Object.hasOwn(sources, file) ? sources[file] : {};
    let last = 0;
    const context = (from, to) => {
      for (let at = Math.max(from, last + 1); at <= to; at++) {
        if (!(at in source)) continue;
        if (last && at > last + 1) body.append(row("plain", "⋮", ""));
        body.append(row("plain", (last = at), source[at]));
      }
    };
    lines.forEach(([index, line], at) => {
      context(line.line - CONTEXT, line.line - 1);
      body.append(codeRow(line, index));
      last = line.line;
      context(last + 1, Math.min(last + CONTEXT, (lines[at + 1]?.[1].line ?? Infinity) - 1));
    });
  }
  byId("source").replaceChildren(body);
}

// Basic blocks go down the page in the tree's order, inside their regions. Edges that skip run on the right.
function regionGraph(regions, heat) {
  const [ROW, GAP, INSET, LABEL, BLOCK, TRACK] = [20, 12, 7, 16, 230, 9];
  const children = Map.groupBy(regions.keys(), (index) => regions[index].parent);
  const depths = [];
  regions.forEach((region) => depths.push(region.parent === null ? 0 : depths[region.parent] + (regions[region.parent].kind !== "sequence")));
  const left = 1 + INSET * depths.reduce((a, b) => Math.max(a, b));
  const [frames, blocks, tops] = [svg("g", {}), svg("g", {}), new Map()];
  let y = 1;
  const place = (index) => {
    const { kind, counts, file, first_line: first, last_line: last } = regions[index];
    const [top, x] = [y, 1 + INSET * depths[index]];
    const summary = counts.instructions ? `${whole(counts.instructions)} · ${laneUse(counts)}` : "not run";
    if (kind === "block") {
      const lines = first === last ? first : `${first}–${last}`;
      const box = svg("rect", { class: "block", x: left, y, width: BLOCK, height: ROW, rx: 3 });
      box.style.fill = heat(regions[index]);
      const name = svg("text", { x: left + 6, y: y + 14 }, file ? `line ${lines}` : "end");
      const numbers = svg("text", { x: left + BLOCK - 6, y: y + 14, "text-anchor": "end" }, summary);
      blocks.append(svg("g", {}, svg("title", {}, `${file}:${lines}, instructions and lane use`), box, name, numbers));
      tops.set(index, y);
      y += ROW + GAP;
    } else if (kind === "sequence") {
      children.get(index).forEach(place);
    } else {
      const style = /loop|improper/.test(kind) ? "region loop" : "region";
      const frame = svg("rect", { class: style, x, y, width: BLOCK + 2 * (left - x), rx: 5 });
      frames.append(frame, svg("text", { class: "kind", x: x + 5, y: y + 12 }, `${kind} · ${summary}`));
      y += LABEL;
      children.get(index).forEach(place);
      frame.setAttribute("height", y - top - GAP + 4);
      y += 4;
    }
  };
  place(0);

  const order = [...tops.keys()];
  const edges = order.flatMap((from, at) => regions[from].successors.map((to) => ({ from, to, falls: order[at + 1] === to })));
  const span = ({ from, to }) => [tops.get(from), tops.get(to)].sort((a, b) => a - b);
  edges.sort((a, b) => span(a)[1] - span(a)[0] - (span(b)[1] - span(b)[0]));
  const [tracks, right] = [[], left + BLOCK];
  for (const edge of edges) {
    const [[low, high], from, to] = [span(edge), tops.get(edge.from), tops.get(edge.to)];
    let d = `M${right - 14} ${from + ROW}V${to}`;
    if (!edge.falls) {
      let track = tracks.findIndex((used) => used.every(([start, end]) => end < low || high < start));
      if (track < 0) track = tracks.push([]) - 1;
      tracks[track].push([low, high]);
      d = `M${right} ${from + 14}H${right + left + TRACK * (track + 1)}V${to + 6}H${right}`;
    }
    const style = regions[edge.from].counts.divergent_branches ? "edge parted" : "edge";
    blocks.append(svg("path", { class: style, d, "marker-end": "url(#arrow)" }));
  }
  const head = { id: "arrow", markerUnits: "userSpaceOnUse", markerWidth: 7, markerHeight: 7, refX: 7, refY: 3.5, orient: "auto" };
  const size = { width: right + left + TRACK * (tracks.length + 1), height: y };
  return svg("svg", size, svg("marker", head, svg("path", { d: "M0 0L7 3.5L0 7z" })), frames, blocks);
}

function drawRegions(kernel) {
  const run = kernel.functions.filter((it) => it.regions[0].counts.instructions);
  const heat = heatAmong(run.flatMap((it) => it.regions).filter((it) => it.kind === "block"));
  byId("regions").replaceChildren(...run.map((it) => html("div", {}, html("h3", {}, it.plain_name), regionGraph(it.regions, heat))));
}

// One column for each instruction and one row for each lane. A lane that runs has the colour of its line.
function drawTimeline({ timeline, instructions, lines }) {
  const [canvas, MARGIN, LANE] = [byId("timeline"), 24, 6];
  canvas.style.display = timeline ? "" : "none";
  byId("moment").textContent = timeline ? "Point at a moment for its line and lanes." : "The first launch has no such warp. Choose one with --warp.";
  byId("followed").textContent = "";
  if (!timeline) return;
  const moments = timeline.runs.flatMap(([first, count, mask]) => Array.from({ length: count }, (_, at) => [instructions[first + at], mask]));
  const part = timeline.is_cut_short ? "the first " : "";
  byId("followed").textContent = `Warp ${timeline.warp} of block (${timeline.block}): ${part}${whole(moments.length)} instructions, coloured by line.`;
  [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
  const [pen, width] = [canvas.getContext("2d"), canvas.clientWidth - MARGIN];
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.fillStyle = "#8882";
  pen.fillRect(MARGIN, 8, width, 32 * LANE);
  Object.assign(pen, { fillStyle: getComputedStyle(byId("moment")).color, font: "11px system-ui", textAlign: "right" });
  for (const lane of [0, 8, 16, 24, 31]) pen.fillText(lane, MARGIN - 5, 14 + lane * LANE);
  const momentAt = (x) => Math.min(moments.length - 1, Math.max(0, Math.floor((x * moments.length) / width)));
  for (let x = 0; x < width; x++) {
    // A column that holds several instructions is paler where a lane ran fewer of them.
    const within = moments.slice(momentAt(x), Math.max(momentAt(x) + 1, momentAt(x + 1)));
    for (let lane = 0; lane < 32; lane++) {
      const own = within.filter(([, mask]) => (mask >>> lane) & 1);
      if (!own.length) continue;
      pen.fillStyle = `hsl(${lineHue(own[own.length >> 1][0].line)} 60% 52% / ${own.length / within.length})`;
      pen.fillRect(MARGIN + x, 8 + lane * LANE, 1, LANE - 1);
    }
  }
  const rowAt = (event) => byId(`line-${moments[momentAt(event.offsetX - MARGIN)][0].line}`);
  canvas.onmousemove = (event) => {
    const at = momentAt(event.offsetX - MARGIN);
    const [[{ line, text }, mask], hex] = [moments[at], (mask) => `0x${mask.toString(16).padStart(8, "0")}`];
    byId("moment").textContent = `Instruction ${whole(at + 1)}, mask ${hex(mask)}, ${baseName(lines[line].file)}:${lines[line].line}: ${text}`;
    document.querySelector(".chosen")?.classList.remove("chosen");
    rowAt(event).classList.add("chosen");
  };
  canvas.onclick = (event) => rowAt(event).scrollIntoView({ block: "center" });
}

function draw() {
  for (const part of [drawTotals, drawSource, drawRegions, drawTimeline]) part(current());
}

const isCompared = new Set(kernels.map((it) => it.reconvergence)).size > 1;
byId("kernel").append(...kernels.map((it, index) => html("option", {}, summaries[index].name + (isCompared ? ` (${it.reconvergence})` : ""))));
byId("metric").append(...Object.keys(METRICS).map((name) => html("option", {}, name)));
if (kernels.length) {
  byId("kernel").onchange = byId("metric").onchange = draw;
  window.onresize = () => drawTimeline(current());
  draw();
} else {
  document.querySelector("main").replaceChildren(html("p", {}, "No kernel was launched."));
}
