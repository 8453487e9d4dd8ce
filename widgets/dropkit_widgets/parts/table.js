const MOST_ROWS = 300; // shown; sorting still covers them all

function render({ model, el }) {
  el.classList.add("dropkit-table");
  let [column, sign] = [null, 1];

  function show() {
    const { columns, data } = JSON.parse(model.get("content"));
    const order = data.map((_, i) => i);
    const compare = (a, b) => (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
    if (column !== null) {
      const isBlank = (i) => data[i][column] === null || data[i][column] === ""; // these go last either way
      order.sort((a, b) => (isBlank(a) || isBlank(b) ? isBlank(a) - isBlank(b) : sign * compare(data[a][column], data[b][column])));
    }
    const table = document.createElement("table");
    const [head, body] = [table.createTHead().insertRow(), table.createTBody()];
    columns.forEach((name, i) => {
      const heading = head.appendChild(document.createElement("th"));
      heading.textContent = name + (i !== column ? "" : sign > 0 ? " ▲" : " ▼");
      heading.onclick = () => (([column, sign] = [i, i === column ? -sign : 1]), show());
    });
    for (const i of order.slice(0, MOST_ROWS)) {
      const row = body.insertRow();
      row.onclick = () => model.send(i);
      for (const value of data[i]) {
        const cell = row.insertCell();
        cell.title = cell.textContent = typeof value === "number" ? (Math.abs(value) >= 1000 ? Math.round(value) : +value.toPrecision(3)) : (value ?? "");
      }
    }
    if (data.length > MOST_ROWS) table.createCaption().textContent = `The first ${MOST_ROWS} of ${data.length} rows`;
    el.replaceChildren(table);
  }
  model.on("change:content", show);
  show();
}

export default { render };
