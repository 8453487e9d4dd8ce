// Draws a Chart (dropkit/pl/chart.py) on a canvas.
const HEIGHT = 350;
const HANDLE = 14; // pixels down from the top of a rule that can be dragged
const MISSING = "#8c8c8c";

const floats = (view) => new Float32Array(view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength));
const number = (value) => value.toLocaleString("en", { maximumSignificantDigits: Math.abs(value) >= 1000 ? 7 : 3 });
const paperOf = (ctx) => getComputedStyle(ctx.canvas).getPropertyValue("--jp-layout-color0") || "white";
const isRule = (layer) => layer.kind.endsWith("line");

function decode(spec) {
  const layers = (spec.layers ?? []).map((layer) => {
    const arrays = ["x", "y", "size", "values"].filter((key) => layer[key]).map((key) => [key, floats(layer[key])]);
    return { ...layer, ...Object.fromEntries(arrays) };
  });
  return { ...spec, layers, histograms: (spec.histograms ?? []).map((pair) => pair.map(floats)) };
}

function extent(layers) {
  const box = [Infinity, -Infinity, Infinity, -Infinity];
  const cover = (at, values, pad = 0) => {
    for (const value of values) {
      if (!Number.isFinite(value)) continue;
      box[at] = Math.min(box[at], value - pad);
      box[at + 1] = Math.max(box[at + 1], value + pad);
    }
  };
  for (const layer of layers) {
    if (layer.hidden) continue;
    if (layer.kind === "image") return [0, layer.width, 0, layer.values.length / layer.width];
    cover(0, layer.x, layer.kind === "bars" ? layer.size[0] / 2 : 0);
    cover(2, layer.y);
    if (layer.kind === "bars" && layer.x.length === layer.y.length) cover(2, [0]);
  }
  return [0, 2].flatMap((at) => {
    const pad = (box[at + 1] - box[at]) * 0.05 || 0.5;
    return Number.isFinite(pad) ? [box[at] - pad, box[at + 1] + pad] : [0, 1];
  });
}

function ticks(low, high, isLog, names) {
  if (names) return names.map((name, i) => [i, name]).filter(([i]) => i >= low && i <= high);
  if (isLog && high - low < 1) return ticks(10 ** low, 10 ** high).map(([value, text]) => [Math.log10(value), text]);
  if (isLog && high - low < 2.6) {
    const values = [0, 1, 2, 3].flatMap((up) => [1, 2, 5].map((times) => +(times * 10 ** (Math.floor(low) + up)).toPrecision(1)));
    return values.map((value) => [Math.log10(value), number(value)]).filter(([at]) => at >= low && at <= high);
  }
  const rough = (high - low) / 6;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = isLog ? Math.ceil(rough / 1.2) : unit * [1, 2, 5, 10].find((times) => unit * times >= rough);
  const found = [];
  for (let i = Math.ceil(low / step); i * step <= high; i++) {
    const value = +(isLog ? 10 ** (i * step) : i * step + 0).toPrecision(6);
    found.push([i * step, value.toLocaleString("en", { maximumFractionDigits: 8, notation: value >= 1e5 ? "compact" : "standard" })]);
  }
  return found;
}

// Where the plotting area lies on the canvas, and the maps between data and pixels.
function frameOf(chart, width, ctx) {
  const [x0, x1, y0, y1] = chart.view ?? extent(chart.layers);
  const widest = (labels) => Math.max(0, ...labels.map(([, text]) => ctx.measureText(text).width));
  const frame = { xticks: ticks(x0, x1, chart.xlog, chart.xticks), yticks: ticks(y0, y1, chart.ylog, chart.yticks) };
  const side = chart.histograms.length ? 26 : 0;
  const [left, top] = [28 + widest(frame.yticks), 26 + side];
  const right = width - 14 - side - (chart.color_label ? 62 : 0);
  frame.turned = chart.xticks && widest(frame.xticks) * frame.xticks.length > right - left;
  const bottom = HEIGHT - 26 - (frame.turned ? Math.min(widest(frame.xticks), 90) : 14);
  return Object.assign(frame, { left, right, top, bottom, side, box: [x0, x1, y0, y1] }, {
    px: (x) => left + ((x - x0) / (x1 - x0)) * (right - left),
    py: (y) => bottom - ((y - y0) / (y1 - y0)) * (bottom - top),
    data: ([x, y]) => [x0 + ((x - left) / (right - left)) * (x1 - x0), y0 + ((bottom - y) / (bottom - top)) * (y1 - y0)],
  });
}

function write(ctx, text, x, y, align = "center", turned = false, room = undefined) {
  ctx.save();
  ctx.translate(x, y);
  if (turned) ctx.rotate(-Math.PI / 2);
  ctx.textAlign = align;
  ctx.fillText(text, 0, 0, room);
  ctx.restore();
}

function trace(ctx, points) {
  ctx.beginPath();
  for (const point of points) ctx.lineTo(...point);
}

function barOf({ x, y, size }, i, { px, py }) {
  const [low, high] = y.length > x.length ? [y[i], y[x.length + i]] : [0, y[i]];
  return [px(x[i] - size[0] / 2), py(high), px(size[0]) - px(0), py(low) - py(high)];
}

function drawLayer(ctx, layer, chart, frame, ink) {
  const { x, y, size, values } = layer;
  const { px, py, left, right, top, bottom } = frame;
  const [low, high] = chart.color_range;
  const shade = (value) => Math.max(0, Math.min(31, Math.floor((32 * (value - low)) / (high - low)) || 0));
  const row = (r) => Array.from(x, (value, i) => [px(value), py(y[r * x.length + i])]);
  ctx.fillStyle = ctx.strokeStyle = layer.color;
  ctx.globalAlpha = layer.opacity;
  ctx.lineWidth = isRule(layer) ? 1.5 : size[0] * 1.2;
  ctx.setLineDash(isRule(layer) ? [5, 4] : []);
  if (layer.kind === "points") {
    // High values go on top, since the few barcodes that have a gene would be lost among the rest.
    const shades = values && Array.from(values, (value) => (Number.isNaN(value) ? -1 : shade(value)));
    const order = Uint32Array.from(x, (_, i) => i);
    if (values) order.sort((a, b) => shades[a] - shades[b]);
    let current;
    for (const i of order) {
      if (values && shades[i] !== current) ctx.fillStyle = chart.colors[(current = shades[i])] ?? MISSING;
      const [across, up, wide] = [px(x[i]), py(y[i]), size[i % size.length]];
      if (wide <= 3 || x.length > 3000) {
        ctx.fillRect(across - wide / 2, up - wide / 2, wide, wide); // many times faster than a circle
      } else {
        ctx.beginPath();
        ctx.arc(across, up, wide * 0.6, 0, 7);
        ctx.fill();
      }
    }
  } else if (layer.kind === "lines") {
    for (let r = 0; r * x.length < y.length; r++) trace(ctx, row(r)), ctx.stroke();
  } else if (layer.kind === "band") {
    trace(ctx, [...row(0), ...row(1).reverse()]);
    ctx.fill();
  } else if (layer.kind === "bars") {
    x.forEach((_, i) => ctx.fillRect(...barOf(layer, i, frame)));
  } else if (layer.kind === "image") {
    const image = new ImageData(layer.width, values.length / layer.width);
    const rgba = chart.colors.map((hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)).concat(255));
    values.forEach((value, i) => image.data.set(rgba[shade(value)], 4 * i));
    const picture = new OffscreenCanvas(image.width, image.height);
    picture.getContext("2d").putImageData(image, 0, 0);
    ctx.save();
    ctx.imageSmoothingEnabled = false;
    ctx.setTransform(ctx.getTransform().translate(px(0), py(0)).scale(px(1) - px(0), py(1) - py(0)));
    ctx.drawImage(picture, 0, 0);
    ctx.restore();
  } else if (layer.kind === "text") {
    layer.boxes = layer.names.map((name, i) => {
      const wide = ctx.measureText(name).width + 2;
      const box = [px(x[i]) + { left: 3, center: -wide / 2, right: -wide }[layer.align], py(y[i]) - 13, wide, 13];
      Object.assign(ctx, { fillStyle: paperOf(ctx), globalAlpha: 0.8 }); // so that it can be read over points
      ctx.fillRect(...box);
      Object.assign(ctx, { fillStyle: ink, globalAlpha: 1 });
      write(ctx, name, box[0] + 1, box[1] + 7, "left");
      return box;
    });
  } else {
    trace(ctx, x.length ? [[px(x[0]), top], [px(x[0]), bottom]] : [[left, py(y[0])], [right, py(y[0])]]);
    ctx.stroke();
    if (layer.drag && chart.draggable) ctx.fillRect(px(x[0]) - 4, top, 8, HANDLE);
  }
}

function drawAxes(ctx, chart, frame) {
  const { px, py, left, right, top, bottom, side } = frame;
  const middle = (top + bottom) / 2;
  trace(ctx, [[left, top], [left, bottom], [right, bottom]]);
  ctx.stroke();
  for (const [x, text] of frame.xticks) {
    ctx.fillRect(px(x), bottom, 1, 3);
    frame.turned ? write(ctx, text, px(x), bottom + 5, "right", true, 90) : write(ctx, text, px(x), bottom + 11);
  }
  for (const [y, text] of frame.yticks) ctx.fillRect(left - 3, py(y), 3, 1), write(ctx, text, left - 5, py(y), "right");
  write(ctx, chart.xlabel, (left + right) / 2, HEIGHT - 10, "center", false, right - left);
  write(ctx, chart.ylabel, 9, middle, "center", true, HEIGHT - 30);
  if (chart.color_label) {
    const at = right + side + 10;
    const [low, high] = chart.color_range;
    for (const [value, text] of ticks(low, high)) write(ctx, text, at + 13, bottom - ((value - low) / (high - low)) * (bottom - top), "left", false, 34);
    write(ctx, chart.color_label, at + 56, middle, "center", true, HEIGHT - 30);
    const step = (bottom - top) / 32;
    chart.colors.forEach((color, i) => ((ctx.fillStyle = color), ctx.fillRect(at, bottom - (i + 1) * step, 10, step + 0.7)));
  }
  ctx.fillStyle = MISSING;
  chart.histograms.forEach(([heights, edges], axis) => {
    const unit = (side - 3) / Math.max(...heights);
    const clip = (edge) => (axis ? Math.min(bottom, Math.max(top, py(edge))) : Math.min(right, Math.max(left, px(edge))));
    heights.forEach((height, i) => {
      const [from, to] = [clip(edges[i]), clip(edges[i + 1])];
      axis ? ctx.fillRect(right + 2, to, height * unit, from - to) : ctx.fillRect(from, top - 2, to - from, -height * unit);
    });
  });
}

// Returns where each key lies, for clicks.
function drawLegend(ctx, chart, { left, right, top, bottom }, ink) {
  const keys = chart.layers.filter((layer) => layer.label);
  const [wide, tall] = [Math.max(...keys.map((key) => ctx.measureText(key.label).width)) + 20, 15 * keys.length];
  const x = chart.legend.endsWith("left") ? left + 8 : right - wide;
  const y = { upper: top + 4, center: (top + bottom - tall) / 2, lower: bottom - tall - 4 }[chart.legend.split(" ")[0]];
  Object.assign(ctx, { fillStyle: paperOf(ctx), globalAlpha: 0.75 });
  ctx.fillRect(x - 2, y, wide, tall);
  return keys.map((layer, i) => {
    Object.assign(ctx, { fillStyle: layer.color, globalAlpha: layer.hidden ? 0.35 : 1 });
    const isLine = layer.kind === "lines" || isRule(layer);
    ctx.fillRect(x, y + 15 * i + (isLine ? 6 : 3), 9, isLine ? 3 : 9);
    ctx.fillStyle = ink;
    write(ctx, layer.label, x + 13, y + 15 * i + 8, "left");
    return { layer, box: [x, y + 15 * i, wide, 15] };
  });
}

function draw(canvas, chart) {
  const [width, scale] = [canvas.clientWidth, window.devicePixelRatio];
  Object.assign(canvas, { width: width * scale, height: HEIGHT * scale });
  const ctx = canvas.getContext("2d");
  const ink = getComputedStyle(canvas).color;
  ctx.scale(scale, scale);
  Object.assign(ctx, { font: "bold 13px system-ui, sans-serif", textBaseline: "middle", fillStyle: ink, strokeStyle: ink });
  write(ctx, chart.title, 8, 11, "left", false, width - 16);
  ctx.font = "11.5px system-ui, sans-serif";
  const frame = frameOf(chart, width, ctx);
  if (chart.note) {
    chart.note.split("\n").forEach((line, i) => write(ctx, line, width / 2, HEIGHT / 2 + 16 * i));
    return frame;
  }
  drawAxes(ctx, chart, frame);
  ctx.save();
  ctx.beginPath();
  ctx.rect(frame.left, frame.top, frame.right - frame.left, frame.bottom - frame.top);
  ctx.clip();
  for (const layer of chart.layers) if (!layer.hidden) drawLayer(ctx, layer, chart, frame, ink);
  ctx.restore();
  return { ...frame, keys: drawLegend(ctx, chart, frame, ink) };
}
