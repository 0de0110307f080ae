"""Which setting each one is compared with."""

from collections.abc import Mapping

from common.errors import UserError
from common.reporting.ancestry import common_source
from common.reporting.sweep_jobs import Setting, Sweep, as_number

Wanted = Mapping[int, str]
"""Values, by the position of their keys in a setting."""


def pair_settings(
    sweep: Sweep, typed: str | None, metric: str = "accuracy"
) -> dict[Setting, Setting]:
    """A baseline maps to itself. Where it leaves keys open, each setting meets its own like."""
    if typed is None:
        named = sweep.baseline or {}
        wanted: Wanted = {n: named[key] for n, key in enumerate(sweep.keys) if key in named}
        wanted = wanted or _first_model(sweep, metric)
    else:
        wanted = _parse(sweep, typed)
    baselines = _matching(sweep, wanted) if wanted else []
    if len(baselines) <= 1:
        return dict.fromkeys(sweep.settings, (baselines or sweep.settings)[0])

    def rest(setting: Setting) -> Setting:
        return tuple(value for n, value in enumerate(setting) if n not in wanted)

    by_rest = {rest(baseline): baseline for baseline in baselines}
    return {each: by_rest[rest(each)] for each in sweep.settings if rest(each) in by_rest}


def _first_model(sweep: Sweep, metric: str) -> Wanted:
    """Among evaluations, the keys that choose the model which the others were trained from."""
    jobs = [job for job in sweep.jobs if job.model]
    if not any(metric in job.figures for job in jobs):
        return {}
    models = list(dict.fromkeys(str(job.model) for job in jobs))
    source = common_source(models)
    if len(models) < 2 or not (source or jobs[0].answers):
        return {}
    first = next(job for job in jobs if job.model == (source or models[0]))
    # A key chooses the model if it takes one value for each, as `model.name` does.
    return {
        n: value
        for n, value in enumerate(first.setting)
        if len({job.setting[n] for job in jobs}) > 1
        and len({(job.model, job.setting[n]) for job in jobs}) == len(models)
    }


def _matching(sweep: Sweep, wanted: Wanted) -> list[Setting]:
    return [each for each in sweep.settings if all(_same(each[n], v) for n, v in wanted.items())]


def _same(left: str, right: str) -> bool:
    number = as_number(left)
    return left == right if number is None else number == as_number(right)


def _parse(sweep: Sweep, typed: str) -> Wanted:
    # A value may hold spaces itself.
    terms = [typed] if _meanings(sweep, typed) else typed.split()
    meanings = [_meanings(sweep, term) for term in terms]
    wanted = {n: value for meaning in meanings for n, value in meaning.items()}
    if (
        {len(meaning) for meaning in meanings} == {1}
        and len(wanted) == len(terms)
        and _matching(sweep, wanted)
    ):
        return wanted
    values = "".join(
        f"\n  {key}: {', '.join(dict.fromkeys(setting[n] for setting in sweep.settings))}"
        for n, key in enumerate(sweep.keys)
    )
    raise UserError(
        f"task.baseline={typed} does not name a setting of this sweep. Write KEY:VALUE, or several "
        f"in quotes with spaces between them, from:{values or ' none, since only the seed varies.'}"
    )


def _meanings(sweep: Sweep, term: str) -> Wanted:
    """Hydra takes `=` in a value only within two pairs of quotes, so `:` or no key will do too."""
    return {
        n: setting[n]
        for n, key in enumerate(sweep.keys)
        for setting in sweep.settings
        for prefix in ("", f"{key}:", f"{key}=")
        if term.startswith(prefix) and _same(setting[n], term.removeprefix(prefix))
    }
