// Follows dropkit/pl/canvas, and hands its gestures to plot.py.
export default {
  render({ model, el }) {
    const plot = mount(el, (message) => model.send(message));
    model.on("msg:custom", plot.name);
    model.on("change:spec", () => plot.show(model.get("spec")));
    plot.show(model.get("spec"));
    return plot.dispose;
  },
};
