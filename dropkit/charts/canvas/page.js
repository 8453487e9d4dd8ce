// Puts a canvas in the place of each figure's picture. There is no kernel to ask, so gestures are answered here.
const bytesOf = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));

async function unpack(text) {
  const stream = new Blob([bytesOf(text)]).stream().pipeThrough(new DecompressionStream("deflate"));
  const { charts, pool } = await new Response(stream).json();
  const items = pool.map((item) => (typeof item === "string" ? bytesOf(item) : item));
  return JSON.parse(charts, (_, value) => (value?.pooled === undefined ? value : items[value.pooled]));
}

for (const figure of document.querySelectorAll("figure[data-charts]")) {
  unpack(figure.dataset.charts).then((charts) => {
    const [buttons, el] = ["nav", "div"].map((tag) => figure.appendChild(document.createElement(tag)));
    let [spec, view] = [charts[0][1], null];
    const plot = mount(el, (message) => {
      if ("zoom" in message) plot.show({ ...spec, view: (view = message.zoom) });
      else plot.name({ ...message, name: spec.layers[message.layer].names?.[message.mark] ?? "" });
    });
    for (const [label, choice] of charts.length > 1 ? charts : []) {
      const button = Object.assign(document.createElement("button"), { textContent: label, ariaPressed: choice === spec });
      buttons.append(button);
      button.onclick = () => {
        for (const other of buttons.children) other.ariaPressed = other === button;
        plot.show({ ...(spec = choice), view });
      };
    }
    figure.classList.add("live");
    plot.show(spec);
  });
}
