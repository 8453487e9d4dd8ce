// Hover, zoom, legend clicks, lassos and dragged rules, on a canvas that draw.js paints.
const REACH = 7; // pixels within which the mouse is on a mark

// The named point, line or bar nearest to the mouse.
function markAt(chart, frame, [across, up]) {
  let [nearest, best] = [null, REACH ** 2];
  chart.layers.forEach((layer, at) => {
    const n = layer.named && !layer.hidden ? layer.x.length : 0;
    for (let k = 0; n && k < (layer.kind === "bars" ? n : layer.y.length); k++) {
      let gap = (frame.px(layer.x[k % n]) - across) ** 2 + (frame.py(layer.y[k]) - up) ** 2;
      if (layer.kind === "bars") {
        const [x, y, wide, tall] = barOf(layer, k, frame);
        gap = across >= x && across <= x + wide && up >= y - REACH && up <= y + tall ? 0 : Infinity;
      }
      if (layer.kind === "text") gap = isIn([across, up], layer.boxes[k]) ? 0 : Infinity;
      if (!(gap <= best)) continue;
      const shown = [chart.xlog ? 10 ** layer.x[k % n] : layer.x[k % n], chart.ylog ? 10 ** layer.y[k] : layer.y[k]];
      const text = chart.xticks || layer.kind === "text" ? "" : `(${shown.map(number).join(", ")})`;
      [nearest, best] = [{ layer: at, mark: layer.kind === "lines" ? Math.floor(k / n) : k, text }, gap];
    }
  });
  return nearest;
}

const isIn = ([x, y], [left, top, wide, tall]) => x >= left && x <= left + wide && y >= top && y <= top + tall;

// `send` hears of each gesture. It answers a zoom through `show`, and a hover through `name`.
function mount(el, send) {
  el.classList.add("dropkit-plot");
  el.innerHTML = '<canvas role="img"></canvas><svg><polygon/></svg><div class="tip" hidden></div>';
  const [canvas, outline, tip] = ["canvas", "polygon", ".tip"].map((selector) => el.querySelector(selector));
  const hidden = new Set(); // by `seriesOf`
  let chart, frame, hovered, gesture;

  function redraw() {
    if (chart?.title === undefined || !canvas.clientWidth) return;
    for (const layer of chart.layers) layer.hidden = hidden.has(seriesOf(layer));
    canvas.ariaLabel = chart.title;
    canvas.frame = frame = draw(canvas, chart);
    canvas.chart = chart;
    canvas.dispatchEvent(new CustomEvent("dropkit-drawn", { bubbles: true }));
  }
  const seriesOf = (layer) => layer.label.replace(/ \([\d,]+\)$/, ""); // its count may change
  const keyAt = (at) => frame.keys?.find((key) => isIn(at, key.box))?.layer;
  // Where there is a lasso, only its handle moves a rule.
  const ruleAt = ([x, y]) =>
    chart.draggable && !(chart.lasso && y > frame.top + HANDLE) && chart.layers.find((layer) => layer.drag && Math.abs(frame.px(layer.x[0]) - x) < REACH);
  const place = (event) => [Math.min(frame.right, Math.max(frame.left, event.offsetX)), Math.min(frame.bottom, Math.max(frame.top, event.offsetY))];

  function outlineOf({ rule, isLasso, path }) {
    const [[x0, y0], [x1, y1]] = [path[0], path.at(-1)];
    if (rule) return [[x1, frame.top], [x1, frame.bottom]];
    return isLasso ? path : [[x0, y0], [x1, y0], [x1, y1], [x0, y1]];
  }

  canvas.onpointerdown = (event) => {
    if (event.button || !frame) return;
    gesture = { path: [place(event)], rule: ruleAt(place(event)), isLasso: chart.lasso && !event.shiftKey };
    canvas.setPointerCapture(event.pointerId);
    tip.hidden = true;
  };
  canvas.onpointermove = (event) => {
    if (!frame) return;
    if (gesture) {
      gesture.path.push(place(event));
      return outline.setAttribute("points", outlineOf(gesture).join(" "));
    }
    const [before, at] = [hovered, [event.offsetX, event.offsetY]];
    hovered = markAt(chart, frame, at);
    canvas.style.cursor = ruleAt(at) ? "ew-resize" : keyAt(at) || (hovered && chart.clickable) ? "pointer" : "crosshair";
    tip.hidden = !hovered;
    if (!hovered || (hovered.layer === before?.layer && hovered.mark === before.mark)) return;
    tip.textContent = hovered.text;
    Object.assign(tip.style, { left: `${Math.min(at[0] + 12, canvas.clientWidth - 200)}px`, top: `${at[1] + 14}px` });
    send({ layer: hovered.layer, mark: hovered.mark });
  };
  canvas.onpointerup = () => {
    if (!gesture) return;
    const { rule, isLasso, path } = gesture;
    gesture = null;
    outline.removeAttribute("points");
    const [[x0, y0], [x1, y1]] = [path[0], path.at(-1)].map(frame.data);
    if (path.every(([x, y]) => Math.hypot(x - path[0][0], y - path[0][1]) < 4)) {
      const [key, mark] = [keyAt(path[0]), markAt(chart, frame, path[0])];
      if (key) hidden.delete(seriesOf(key)) || hidden.add(seriesOf(key)), redraw();
      else if (mark) send({ layer: mark.layer, mark: mark.mark, click: true });
    } else if (rule) send({ drag: rule.drag, to: x1 });
    else if (isLasso) send({ lasso: path.map(frame.data), hidden: chart.layers.map((layer) => layer.hidden) });
    else if (x0 !== x1 && y0 !== y1) send({ zoom: [Math.min(x0, x1), Math.max(x0, x1), Math.min(y0, y1), Math.max(y0, y1)] });
  };
  canvas.onpointerleave = () => (tip.hidden = true);
  canvas.ondblclick = () => send({ zoom: null });

  const [resizes, themes] = [new ResizeObserver(redraw), new MutationObserver(() => setTimeout(redraw, 300))];
  resizes.observe(canvas);
  themes.observe(document.body, { attributeFilter: ["data-jp-theme-name"] });
  return {
    show: (spec) => ((chart = decode(spec)), redraw()),
    name: ({ layer, mark, name }) => hovered?.layer === layer && hovered.mark === mark && (tip.textContent = `${name} ${hovered.text}`),
    dispose: () => [resizes, themes].forEach((observer) => observer.disconnect()),
  };
}
