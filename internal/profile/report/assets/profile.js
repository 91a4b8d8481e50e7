"use strict";
const trees = JSON.parse(document.getElementById("data").textContent);
const each = (selector, action, within = document) => within.querySelectorAll(selector).forEach(action);

// tabs presses one button of a group at a time, and starts with the one that the page has pressed.
function tabs(group, choose) {
  const buttons = [...group.children];
  const press = chosen => {
    buttons.forEach(button => button.setAttribute("aria-pressed", button === chosen));
    choose(buttons.indexOf(chosen), chosen.value);
  };
  buttons.forEach(button => button.addEventListener("click", () => press(button)));
  press(group.querySelector("[aria-pressed=true]"));
}

each("[data-shows]", group => tabs(group, chosen => {
  each("." + group.dataset.shows, (pane, i) => { pane.hidden = i !== chosen; }, group.closest(".card, .profile, main"));
}));

const rowHeight = 26;
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const frameName = frame => ({ mlp: "MLP", output_head: "output head" })[frame.name] ?? frame.name;
const depthOf = frame => 1 + Math.max(0, ...(frame.children ?? []).map(depthOf));

// caption fits a narrow box: the end of a group's name, and under a group only the layer.
function caption(frame, outer) {
  const stars = name => name.includes(".*") || name.includes("_*");
  if (stars(frame.name) && frame.children) return frame.name.replace(/^.*(\*\.|\/)/, "");
  if (outer && stars(outer.name) && frame.layer !== undefined) return `L${frame.layer}`;
  return frameName(frame);
}

// drawFlame shows the last frame of a path at full width, under the frames that hold it.
function drawFlame(card, path) {
  const graph = card.querySelector(".flame"), root = path[0], pixels = graph.clientWidth, boxes = [];
  const box = (trail, left, width) => {
    const frame = trail.at(-1), button = document.createElement("button");
    const figures = `${threeDigits.format(frame.ms)} ms, ${threeDigits.format(100 * frame.ms / root.ms)}% of ${root.name}`;
    const text = `${trail.slice(Math.min(1, trail.length - 1)).map(frameName).join(" › ")}: ${figures}`;
    button.className = `k-${frame.kind ?? "several"}${trail.length < path.length ? " above" : ""}`;
    button.style.cssText = `left:${100 * left}%;width:${100 * width}%;top:${rowHeight * (trail.length - 1)}px`;
    button.textContent = width * pixels > 400 ? frameName(frame) : width * pixels > 28 ? caption(frame, trail.at(-2)) : "";
    button.tabIndex = width * pixels > 8 ? 0 : -1;
    button.setAttribute("aria-label", text);
    button.onpointerenter = button.onfocus = () => { card.querySelector(".readout").textContent = text; };
    button.onclick = () => {
      drawFlame(card, trail);
      graph.children[trail.length - 1].focus({ preventScroll: true });
    };
    boxes.push(button);
  };
  const descend = (trail, left, width) => {
    box(trail, left, width);
    for (const child of trail.at(-1).children ?? []) {
      const part = width * child.ms / trail.at(-1).ms;
      if (part * pixels >= 0.5) descend([...trail, child], left, part);
      left += part;
    }
  };
  for (let depth = 1; depth < path.length; depth++) box(path.slice(0, depth), 0, 1);
  descend(path, 0, 1);
  graph.style.height = `${rowHeight * depthOf(root)}px`;
  graph.replaceChildren(...boxes);
  card.path = path;
}

each(".flames", (card, i) => {
  tabs(card.querySelector(".tabs"), (_, nesting) => drawFlame(card, [trees[i][nesting]]));
  new ResizeObserver(() => drawFlame(card, card.path)).observe(card.querySelector(".heading")); // also when a tab shows it
});

// amount reads a cell such as "1,024", "<0.1%" or "3.5 MiB". A missing figure sorts last.
function amount(text) {
  const [, sign, digits, unit] = text.replaceAll(",", "").match(/^([<>]?)([\d.]+)(?: (.)iB)?/) ?? [];
  return digits ? digits * 1024 ** " KMGT".indexOf(unit ?? " ") + ({ "<": -1e-9, ">": 1e-9 }[sign] ?? 0) : -1;
}

const alphabet = new Intl.Collator("en", { numeric: true });
each("table", table => {
  const body = table.tBodies[0], rows = [...body.rows];
  each("th", (header, column) => {
    const button = document.createElement("button"), isText = header.classList.contains("text");
    button.append(...header.childNodes);
    header.append(button);
    header.onclick = () => {
      const up = header.hasAttribute("aria-sort") ? header.getAttribute("aria-sort") === "descending" : isText;
      each("th", other => other.removeAttribute("aria-sort"), table);
      header.setAttribute("aria-sort", up ? "ascending" : "descending");
      const cell = row => row.cells[column].textContent;
      // Rows start in the order of their exact figures, which settles those that print alike.
      const sorted = [...rows].sort((a, b) => isText ? alphabet.compare(cell(b), cell(a)) : amount(cell(b)) - amount(cell(a)));
      for (const row of up ? sorted.reverse() : sorted) body.append(row);
    };
  }, table);
});

// A kernel's name can fill a screen, so the rest of a long one waits for a click.
each(".modules td:first-child", cell => {
  const name = Object.assign(document.createElement("div"), { className: "name", textContent: cell.textContent });
  name.onclick = () => name.classList.toggle("whole");
  cell.replaceChildren(name);
});

each(".modules input", filter => filter.addEventListener("input", () => {
  const wanted = filter.value.trim().toLowerCase();
  each("tbody tr", row => {
    row.hidden = !`${row.cells[0].textContent} ${row.cells[1].textContent}`.toLowerCase().includes(wanted);
  }, filter.closest(".modules"));
}));
