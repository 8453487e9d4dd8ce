"""Two threads against one."""

from benchmarks.measure import get_paper_simulation, ratio, statement
from benchmarks.scaling import cells

DIGEST = "import hashlib; digest = lambda values: hashlib.sha1(np.asarray(values)[::7].tobytes()).hexdigest()"


def speed_up():
    """Whole steps, serial parts included."""
    impute = "a.layers.clear(); dk.impute(a, method={!r}, check=False, n_jobs=n)"
    impute += "; result = digest(a[:500].to_df('imputed'))"
    call = "dk.call_cells(a, thresh_methods={!r}, n_jobs=n); result = digest(a.obs.dropkick_score)"
    steps = {
        **{f"call, {name}": (get_paper_simulation(), call.format(name)) for name in ("auto", "multiotsu")},
        "clean": (get_paper_simulation(), "result = digest(dk.clean(type(a)(a.X, a.obs, a.var), n_jobs=n).X.data)"),
        "emptydrops": (get_paper_simulation(), "result = digest(dk.run_caller(a, 'emptydrops', lower=1500, n_jobs=n))"),
        "cNMF": (cells("usual"), "result = digest(dk.comparison.consensus_nmf(a.X, [6], n_jobs=n).usages)"),
        **{f"impute, {name}": (cells("tenfold"), impute.format(name)) for name in ("posterior", "magic")},
        **{f"impute, {name}": (cells("usual"), impute.format(name)) for name in ("lasso", "nnls")},
    }
    for name, (path, work) in steps.items():
        one, two = (statement(f"a = dk.read({path!r}); n = {n}; {DIGEST}", work, 2) for n in (1, 2))
        yield {
            "step": name,
            "one thread, s": round(one.seconds, 2),
            "speed-up": ratio(one, two),
            "equal results": str(one.result == two.result),
        }


TABLES = [speed_up]
