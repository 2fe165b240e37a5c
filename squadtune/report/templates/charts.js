// Draws the charts of chart_model.py with Plotly, and picks out one trial in all of them.

const data = JSON.parse(document.getElementById("chart-data").textContent);
const SYMBOLS = { dots: "circle", crosses: "x-thin", diamonds: "diamond" };
const drawn = [];
let chosenTrial = null;

function themeColour(name) {
  return getComputedStyle(document.body).getPropertyValue(name).trim();
}

// Plotly reads its own subset of HTML in every text.
function asText(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function tooltip(note, trial) {
  if (trial === null) return asText(note);
  const { name, params } = data.trials[trial];
  return [`<b>${asText(name)}</b>`, asText(note), ...params.split(/ (?=\w+=)/).map(asText)].join("<br>");
}

function traceOf(series) {
  const colour = series.colour === data.colours.ink ? themeColour("--ink") : series.colour;
  const trace = {
    x: series.x,
    y: series.y,
    name: asText(series.name),
    showlegend: Boolean(series.name),
    customdata: series.trials,
    hovertext: series.notes.map((note, at) => tooltip(note, series.trials[at])),
    hoverinfo: "text",
    mode: "lines+markers",
    line: { color: colour, width: series.width, shape: series.kind === "steps" ? "hv" : "linear" },
    marker: { color: colour, size: 2 + series.width * 1.5 },
  };
  if (series.kind === "bars") return { ...trace, ...barsOf(series), marker: { color: colour, line: edge() } };
  if (series.kind in SYMBOLS) {
    trace.mode = "markers";
    trace.marker = { color: colour, size: 8, symbol: SYMBOLS[series.kind], line: { color: colour, width: 1.2 } };
  }
  if (series.margins?.some(Boolean)) trace.error_x = { array: series.margins, color: colour, thickness: 1.5 };
  if (series.shades) {
    trace.marker = { color: series.shades, size: 11, colorscale: "Viridis", colorbar: { thickness: 10 }, line: edge() };
  }
  return trace;
}

function edge() {
  return { color: themeColour("--paper"), width: 0.5 };
}

// Each bar is three points: its start, its end and a break.
function barsOf(series) {
  const starts = series.x.map((_, at) => at).filter(at => at % 3 === 0);
  return {
    type: "bar",
    orientation: "h",
    width: 0.7,
    base: starts.map(at => series.x[at]),
    x: starts.map(at => series.x[at + 1] - series.x[at]),
    y: starts.map(at => series.y[at]),
    customdata: starts.map(at => series.trials[at]),
    hovertext: starts.map(at => tooltip(series.notes[at], series.trials[at])),
  };
}

// The chosen trial's points once more, on top of the others.
function highlightOf(series) {
  const isItsOwn = at => series.trials[at] === chosenTrial;
  const kept = series.x.map((_, at) => at).filter(at => isItsOwn(at) || (series.x[at] === null && isItsOwn(at - 1)));
  const own = { ...series, name: "", colour: data.colours.orange, width: 4, shades: null, margins: null };
  for (const list of ["x", "y", "trials", "notes"]) own[list] = kept.map(at => series[list][at]);
  const trace = { ...traceOf(own), meta: "chosen" };
  if (series.kind in SYMBOLS) trace.marker.size = 14;
  return trace;
}

function axisOf(axis) {
  const settings = {
    title: { text: asText(axis.title), standoff: 6 },
    type: axis.log ? "log" : "linear",
    rangemode: axis.from_zero ? "tozero" : "normal",
    gridcolor: themeColour("--line"),
    zeroline: false,
    automargin: true,
  };
  if (axis.limits) settings.range = axis.log ? axis.limits.map(Math.log10) : [...axis.limits];
  if (axis.ticks) {
    settings.tickvals = Object.keys(axis.ticks).map(Number);
    settings.ticktext = Object.values(axis.ticks).map(label => `${asText(label)} `);
  }
  return settings;
}

function labelsOf(series) {
  return series.x.map((x, at) => ({
    x,
    y: series.y[at],
    text: asText(series.notes[at]),
    showarrow: false,
    yshift: 12,
    bgcolor: themeColour("--paper"),
    opacity: 0.9,
  }));
}

function layoutOf(chart) {
  const rule = { type: "line", yref: "paper", y0: 0, y1: 1, line: { color: data.colours.grey, width: 1, dash: "dot" } };
  return {
    title: { text: asText(chart.title), font: { size: 13 } },
    height: chart.height,
    margin: { l: 10, r: 10, t: 30, b: 10 },
    font: { family: "system-ui, sans-serif", size: 12, color: themeColour("--ink") },
    paper_bgcolor: themeColour("--paper"),
    plot_bgcolor: themeColour("--paper"),
    xaxis: axisOf(chart.x),
    yaxis: axisOf(chart.y),
    legend: { orientation: "h", yanchor: "bottom", y: 1 },
    showlegend: chart.series.some(series => series.name && series.x.length),
    shapes: chart.rules.map(x => ({ ...rule, x0: x, x1: x })),
    annotations: chart.series.filter(series => series.kind === "labels").flatMap(labelsOf),
    barmode: "overlay",
    hovermode: "closest",
    // On a touch screen, a drag must scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    uirevision: "keep the zoom",
  };
}

function draw({ element, chart }) {
  const shown = chart.series.filter(series => series.x.length && series.kind !== "labels");
  const chosen = chosenTrial === null ? [] : shown.filter(series => series.trials.includes(chosenTrial));
  const traces = shown.map(series => ({ ...traceOf(series), opacity: chosen.length ? 0.4 : 1 }));
  const config = { responsive: true, displaylogo: false, modeBarButtons: [["resetScale2d", "toImage"]] };
  return Plotly.react(element, [...traces, ...chosen.map(highlightOf)], layoutOf(chart), config);
}

function choose(trial) {
  chosenTrial = trial;
  const bar = document.getElementById("chosen");
  bar.hidden = trial === null;
  if (trial !== null) {
    const { name, params, story } = data.trials[trial];
    const [title, settings, ending] = bar.querySelectorAll("b, span");
    title.textContent = name;
    settings.textContent = params;
    ending.textContent = story;
  }
  for (const row of document.querySelectorAll("[data-trial]")) {
    row.classList.toggle("chosen", Number(row.dataset.trial) === trial);
  }
  drawn.forEach(draw);
}

for (const [name, panel] of Object.entries(data.panels)) {
  for (const chart of panel.charts) {
    const element = document.createElement("div");
    element.style.height = `${chart.height}px`;
    document.querySelector(`#${name} .charts`).append(element);
    drawn.push({ element, chart });
  }
}
for (const each of drawn) {
  draw(each);
  each.element.on("plotly_click", ({ points }) => {
    if (Number.isInteger(points[0].customdata)) choose(points[0].customdata);
  });
}
document.querySelector("#chosen button").addEventListener("click", () => choose(null));
for (const query of ["(prefers-color-scheme: dark)", "print"]) {
  matchMedia(query).addEventListener("change", () => drawn.forEach(draw));
}
