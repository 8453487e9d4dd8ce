// dropkit's JupyterLab plugin. It needs no build: it takes JupyterLab's own modules from the shared scope.
(() => {
  const TEMPLATES = {
    clean: ["Clean cells", "The whole job: calling, cell quality, doublets and ambient RNA"],
    qc: ["Quality control", "Measure a sample and get a verdict"],
    call_cells: ["Call cells", "From a raw matrix to cells, with optional imputation"],
    impute: ["Impute", "Impute the dropouts in a matrix of cells"],
    compare: ["Compare callers", "See what each cell caller keeps or loses"],
    cohort: ["Cohort", "Run every sample of a sheet"],
  };
  const MATRIX = /\.(h5ad|h5|hdf5|mtx|loom|zip|csv|tsv|txt|tab)(\.(gz|bz2|xz))?$/i;
  const ICON = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24">
    <path fill="#56b4e9" d="M12 2C8 8 5 11 5 15a7 7 0 0 0 14 0c0-4-3-7-7-13z"/>
    <circle fill="#0b4f7a" cx="12" cy="15" r="3.2"/></svg>`;
  const NEEDED = ["apputils", "coreutils", "filebrowser", "launcher", "notebook", "services", "ui-components"];

  function makePlugin([apputils, coreutils, filebrowser, launcher, notebook, services, components]) {
    const { PathExt, URLExt } = coreutils;
    const icon = new components.LabIcon({ name: "dropkit:drop", svgstr: ICON });

    function activate(app, browser, notebooks, cards, palette) {
      const settings = app.serviceManager.serverSettings;

      async function post(route, body) {
        const url = URLExt.join(settings.baseUrl, "dropkit", route);
        const request = { method: "POST", body: JSON.stringify(body) };
        const response = await services.ServerConnection.makeRequest(url, request, settings);
        const answer = await response.json();
        if (!response.ok) throw new Error(answer.message);
        return answer.path;
      }

      const open = (path) => app.commands.execute("docmanager:open", { path, factory: "Notebook" });

      // A page's scripts run in a sandboxed frame, which cannot reach the server.
      async function openBeside({ context }, name) {
        const path = PathExt.join(PathExt.dirname(context.path), name);
        if (!path.endsWith(".html")) return open(path);
        (await app.commands.execute("docmanager:open", { path, factory: "HTML Viewer" })).trusted = true;
      }

      // The links of a cohort's index.
      window.addEventListener("message", ({ source, data }) => {
        if (typeof data?.dropkitOpen !== "string") return;
        const viewer = [...app.shell.widgets("main")].find((each) => each.node.querySelector("iframe")?.contentWindow === source);
        if (viewer?.context) openBeside(viewer, data.dropkitOpen);
      });

      // Only a copy that the server has just made is ever run unasked.
      async function openAndRun(route, body) {
        try {
          const path = await post(route, body);
          if (!path) return;
          const panel = await open(path);
          await panel.context.ready;
          await panel.sessionContext.ready;
          await panel.sessionContext.session?.kernel?.info;
          // Running cells one by one, unlike "run all", leaves the page at the top, where the verdict is.
          const cells = panel.content.widgets.filter((cell) => cell.model.type === "code");
          await notebook.NotebookActions.runCells(panel.content, cells, panel.sessionContext);
        } catch (error) {
          await apputils.showErrorMessage("dropkit could not open a notebook", error.message);
        }
      }

      Object.entries(TEMPLATES).forEach(([template, [label, caption]], rank) => {
        const command = `dropkit:${template}`;
        app.commands.addCommand(command, {
          label: (args) => (args.isPalette ? `dropkit: ${label}` : label),
          icon: (args) => (args.isPalette ? undefined : icon),
          caption,
          execute: (args) => openAndRun("notebooks", { template, directory: args.cwd ?? browser.model.path }),
        });
        cards?.add({ command, category: "dropkit", rank });
        palette?.addItem({ command, category: "dropkit", args: { isPalette: true } });
      });

      const selected = () => [...browser.selectedItems()].find((item) => item.type === "directory" || MATRIX.test(item.name));
      app.commands.addCommand("dropkit:open", {
        label: "Open with dropkit",
        icon,
        isVisible: () => Boolean(selected()),
        execute: () => {
          const input = selected().path;
          return openAndRun("notebooks", { template: "clean", directory: PathExt.dirname(input), input });
        },
      });
      app.contextMenu.addItem({ command: "dropkit:open", selector: ".jp-DirListing-item", rank: 1.5 });

      // Requests from the views (parts/bridge.js), on behalf of the notebook that they are in.
      document.addEventListener("dropkit", ({ target, detail }) => {
        const panel = notebooks.find((each) => each.node.contains(target));
        if (!panel) return;
        if (detail.open) return openBeside(panel, detail.open);
        const cell = [...panel.model.cells].find((each) => each.getMetadata("tags")?.includes("parameters"));
        for (const [name, value] of Object.entries(cell ? detail.parameters : {})) {
          const line = new RegExp(`^${name} = .*$`, "m");
          cell.sharedModel.setSource(cell.sharedModel.getSource().replace(line, () => `${name} = ${value}`));
        }
      });

      app.restored.then(() => openAndRun("pending", {}));
    }

    return {
      id: "dropkit:plugin",
      autoStart: true,
      requires: [filebrowser.IDefaultFileBrowser, notebook.INotebookTracker],
      optional: [launcher.ILauncher, apputils.ICommandPalette],
      activate,
    };
  }

  let scope;
  const shared = async (name) => (await Object.values(scope[`@jupyterlab/${name}`])[0].get())();
  window._JUPYTERLAB ??= {};
  window._JUPYTERLAB.dropkit = {
    init: (sharedScope) => void (scope = sharedScope),
    async get() {
      const plugin = makePlugin(await Promise.all(NEEDED.map(shared)));
      return () => ({ __esModule: true, default: [plugin] });
    },
  };
})();
