
// Lays out the page: the charts across loads, and those of the level chosen for each run.

const { sweep, effects = [], runs } = JSON.parse(document.getElementById("data").textContent);
const labels = runs.map(run => run.label);

function fill(id, charts, overlay = labels) {
  const grid = document.getElementById(id);
  if (!grid) return [];
  for (const figure of grid.children) figure.plot?.destroy();
  grid.replaceChildren();
  grid.parentElement.hidden = charts.length === 0;
  return charts.map(chart => addChart(grid, chart, overlay));
}

function overlaid(charts) {
  const byTitle = new Map();
  for (const chart of charts) {
    const { series = [], rules = [] } = byTitle.get(chart.title) ?? {};
    byTitle.set(chart.title, { ...chart, series: series.concat(chart.series), rules: rules.concat(chart.rules ?? []) });
  }
  return [...byTitle.values()];
}

// Waterfalls of the same kind stand side by side, on the same scale.
function waterfalls() {
  const all = runs.flatMap(run => (run.levels[run.shown]?.waterfalls ?? []).map((chart, kind) => ({ ...chart, kind, run })));
  const end = kind => Math.max(...all.flatMap(chart => (chart.kind === kind ? chart.bars : [])).map(([, due, wait, decode]) => due + wait + decode));
  return all.sort((a, b) => a.kind - b.kind).map(({ run, ...chart }) =>
    ({ ...chart, until: end(chart.kind), title: (runs.length > 1 ? run.label + ": " : "") + chart.title }));
}

function render() {
  const of = part => overlaid(runs.flatMap(run => run.levels[run.shown]?.[part] ?? []));
  const timeline = of("timeline"), until = Math.max(...timeline.flatMap(chart => chart.series.map(s => s.x.at(-1))));
  const scrolled = scrollY;
  const drawers = [
    fill("effects", effects, []), fill("sweep", sweep), fill("percentiles", of("percentiles")),
    fill("timeline", timeline.map(chart => ({ ...chart, until }))), fill("waterfalls", waterfalls()),
  ];
  drawers.flat().forEach(draw => draw());
  scrollTo(scrollX, scrolled);
}

const picker = document.getElementById("picker");
picker.hidden = runs.every(run => run.levels.length < 2);
runs.forEach((run, r) => {
  if (run.levels.length === 0) return;
  const label = element(picker, "label", "");
  if (runs.length > 1) element(label, "i", "swatch").style.background = `var(--c${r % 8})`;
  label.append(runs.length > 1 ? run.label : "The charts below are of");
  run.select = element(label, "select", "");
  run.levels.forEach(level => element(run.select, "option", "", level.load));
  run.select.selectedIndex = run.shown;
  // The other runs follow, if they have the same load.
  run.select.onchange = () => {
    run.shown = run.select.selectedIndex;
    for (const other of runs) {
      const same = other.levels.findIndex(level => level.load === run.levels[run.shown].load);
      if (other !== run && same >= 0) other.shown = other.select.selectedIndex = same;
    }
    render();
  };
});

render();
const main = document.querySelector("main");
let drawnWidth = main.clientWidth;
addEventListener("resize", () => {
  if (drawnWidth !== main.clientWidth) render();
  drawnWidth = main.clientWidth;
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", render);
