
// Saves a chart as SVG, by painting it once more on something that records the calls of a canvas.

const SVG = "http://www.w3.org/2000/svg";

function svgElement(parent, tag, attributes, text) {
  const child = parent.appendChild(document.createElementNS(SVG, tag));
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, typeof value === "number" ? +value.toFixed(2) : value);
  if (text != null) child.textContent = text;
  return child;
}

// Recorder has the part of a canvas's context that the charts use.
class Recorder {
  static ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: FONT });

  constructor(parent, x, y) {
    this.group = svgElement(parent, "g", { transform: `translate(${x} ${y})` });
    Object.assign(this, { globalAlpha: 1, dash: [], textAlign: "left", textBaseline: "middle", saved: [] });
  }
  save() { this.saved.push({ ...this }); }
  restore() { Object.assign(this, this.saved.pop()); }
  setLineDash(dash) { this.dash = dash; }
  measureText(text) { return Recorder.ruler.measureText(text); }
  beginPath() { this.path = ""; }
  moveTo(x, y) { this.path += `M${x.toFixed(1)} ${y.toFixed(1)}`; }
  lineTo(x, y) { this.path += `${this.path ? "L" : "M"}${x.toFixed(1)} ${y.toFixed(1)}`; }
  arc(x, y, r) { this.path += `M${(x - r).toFixed(1)} ${y.toFixed(1)}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`; }
  fill() { svgElement(this.group, "path", { d: this.path, fill: this.fillStyle, opacity: this.globalAlpha }); }
  stroke() {
    const pen = { stroke: this.strokeStyle, "stroke-width": this.lineWidth, "stroke-dasharray": this.dash.join(" ") || "none", "stroke-linejoin": "round" };
    svgElement(this.group, "path", { d: this.path, fill: "none", opacity: this.globalAlpha, ...pen });
  }
  strokeText() {} // the halo behind a label
  fillText(text, x, y) {
    const anchor = { left: "start", center: "middle", right: "end" }[this.textAlign];
    return svgElement(this.group, "text", { x, y: y + (this.textBaseline === "top" ? 11 : 4), fill: this.fillStyle, "text-anchor": anchor }, text);
  }
}

// recordAxes draws the grid, the ticks' labels and the names of the axes as uPlot has laid them out.
function recordAxes(ctx, plot, left, width, height) {
  plot.axes.forEach((axis, upright) => {
    axis._splits.forEach((value, i) => {
      const at = plot.valToPos(value, upright ? "y" : "x");
      if (axis.grid.show) trace(ctx, { width: 1, colour: "line" }, upright ? [[0, at], [width, at]] : [[at, 0], [at, height]]);
      Object.assign(ctx, { fillStyle: colour("soft"), textAlign: upright ? "right" : "center" });
      ctx.fillText(axis._values[i] ?? "", upright ? -8 : at, upright ? at : height + 14);
    });
    ctx.textAlign = "center";
    if (upright) ctx.fillText(axis.label, -height / 2, 9 - left).setAttribute("transform", "rotate(-90)");
    else ctx.fillText(axis.label, width / 2, height + 34);
  });
}

function asSVG(chart, kind, plot) {
  const margin = 12, lineHeight = 18;
  const [left, top, width, height] = ["left", "top", "width", "height"].map(side => plot.bbox[side] / uPlot.pxRatio);
  const root = document.createElementNS(SVG, "svg");
  svgElement(root, "rect", { width: "100%", height: "100%", fill: colour("card") });
  svgElement(root, "text", { x: margin, y: 24, fill: colour("ink"), "font-size": 15, "font-weight": 600 }, chart.title);

  let x = margin, y = 36;
  for (const entry of named(kind.legend)) {
    const length = 44 + Recorder.ruler.measureText(entry.name).width;
    if (x > margin && x + length > plot.width) [x, y] = [margin, y + lineHeight];
    const item = new Recorder(root, x, y);
    sample(item, entry);
    Object.assign(item, { fillStyle: colour("ink") }).fillText(entry.name, 30, 7);
    x += length;
  }
  y += lineHeight;

  const ctx = new Recorder(root, margin + left, y + top);
  recordAxes(ctx, plot, left, width, height);
  kind.paint(ctx, (x, y) => [plot.valToPos(x, "x"), plot.valToPos(y, "y")], width, height);
  const size = [Math.max(plot.width, 9 * chart.title.length) + 2 * margin, y + plot.height + margin];
  const attributes = { width: size[0], height: size[1], viewBox: `0 0 ${size.join(" ")}`, "font-family": "system-ui, sans-serif", "font-size": 12 };
  for (const [name, value] of Object.entries(attributes)) root.setAttribute(name, value);
  return new XMLSerializer().serializeToString(root);
}

function download(title, svg) {
  const href = URL.createObjectURL(new Blob([svg], { type: "image/svg+xml" }));
  Object.assign(document.createElement("a"), { href, download: title.toLowerCase().replace(/[^\p{L}\p{N}.]+/gu, "-") + ".svg" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
