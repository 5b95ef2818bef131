"""Ties from a run to what the auditor holds apart from it."""

from pathlib import Path

from rshd.audit import checks
from rshd.audit.files import integrity
from rshd.audit.options import AuditOptions
from rshd.audit.results import Results, Unchecked, blaming, expect
from rshd.plan import planning, settings
from rshd.plan.copies import function_digests, offered_functions
from rshd.plan.parent import check_parent, handed_down, steps_before
from rshd.plan.pilot import pilot_of
from rshd.receipts import codec, digests, history, layout, source
from rshd.receipts.run import Run
from rshd.schemas.errors import Damaged, Refused, Unsupported
from rshd.schemas.statements import FORMAT, release_to_install


def _is_installed_here(run: Run) -> bool:
    own = {name: digests.of_file(path) for name, path in source.package_files().items()}
    return own == {name: one for name, one in run.source_digests.items() if not name.startswith(source.USER)}


def _commit(run: Run, repo: Path | None) -> None:
    """Check 1.7. A package that was installed, not checked out, must be the auditor's own."""
    plan, listed = run.plan, run.source_digests
    if plan.commit is None or plan.source.differences:
        raise Unchecked(f"the run itself says: {plan.source.differences[0]}")
    advice = f"pass --repo with a clone that holds commit {plan.commit}"
    # Git would obey the configuration of a repository that came inside the run.
    if repo is None or repo.resolve().is_relative_to(run.path):
        raise Unchecked(advice)
    copied = run.source_files()
    try:
        found = history.differences(repo, plan.commit, copied, plan.source.tracked)
    except history.NoHistory as reason:
        raise Unchecked(f"{advice} ({reason})") from None
    if found:
        raise Damaged(f"{layout.PLAN}: the source is called clean, but {found[0]}")
    if copied.keys() != listed.keys():
        raise Unchecked("part of the source is withheld, or was never copied")
    package = {name for name in listed if not name.startswith(source.USER)}
    if not (package and package <= plan.source.tracked.keys()) and not _is_installed_here(run):
        raise Unchecked(
            "the run's copy of rshd is neither in the commit nor the one installed here; "
            f"install the author's (version {plan.source.version})"
        )


def _signature(run: Run, options: AuditOptions) -> None:
    """Check 1.8."""
    if options.signature is None or options.key is None:
        raise Unchecked("pass --signature and --key")
    from rshd.receipts import signing

    signing.verify(run.read(layout.SEAL), options.signature, options.key)


def _held_plan(run: Run, path: Path | None) -> None:
    """Check 1.9."""
    if path is None:
        raise Unchecked("pass --plan with a plan.json or params file that you held before the run")
    if path.resolve().is_relative_to(run.path):
        raise Refused(f"--plan: {path} lies in the run, so it shows nothing; pass the copy that you held before")
    where = f"{layout.PLAN} against {path}"
    if path.suffix in (".yaml", ".yml"):
        given = settings.load_config(path)
        config = planning.resolve(given if run.config.trains else pilot_of(given))
        try:
            expect(where, "config", config.model_dump(mode="json"), run.config.model_dump(mode="json"))
        except Damaged as error:
            if run.plan.format == FORMAT:
                raise
            advice = release_to_install(run.plan.source.version)
            raise Unsupported(f"{error}. The run's release may have other defaults; {advice}") from None
        return
    try:
        if path.stat().st_size > layout.MAX_DOCUMENT:
            raise Damaged("it is too large")
        held = codec.decode_plan(path.read_bytes(), "it")
    except (Damaged, OSError) as error:
        raise Refused(f"--plan: {path} is neither a plan.json nor a .yaml params file ({error})") from None
    expect(where, "plan", held.predicate.model_dump(mode="json"), run.plan.model_dump(mode="json"))
    expect(where, "SHA-256", held.digests, run.plan_receipt.digests)


def _tensors(path: Path, prefix: str) -> dict[str, str]:
    import safetensors

    try:
        with safetensors.safe_open(path, "numpy") as file:
            names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
            return {name.removeprefix(prefix): digests.of_bytes(file.get_tensor(name).tobytes()) for name in names}
    except (safetensors.SafetensorError, AttributeError, TypeError) as error:
        raise Damaged(f"{path.name}: not a safetensors file of float32 or float64 weights: {error}") from None


def _parent(run: Run, path: Path | None) -> None:
    """Check 1.11. How the parent came by its weights is for its own audit to say."""
    if path is None:
        raise Unchecked(f"pass --parent with the run whose seal is {run.plan.parent}, and audit that run too")
    integrity.refuse_damaged(path)
    parent = Run(path)
    expect(layout.PLAN, "the parent's seal", parent.seal_sha256, run.plan.parent)
    with blaming(layout.PLAN):
        check_parent(run.config, run.plan.model, parent)
    for key, due in steps_before(run.config, parent.config if run.plan.format > 1 else None).items():
        expect(layout.PLAN, key, due, getattr(run.config, key))
    taken = handed_down(run.config, parent)
    held = sorted(name for name in run.plan_receipt.digests if name.endswith(".safetensors"))
    expect(layout.PLAN, "files taken from the parent", sorted(taken), held)
    for name, origin in taken.items():
        expect(name, "SHA-256 of tensor", _tensors(*origin), _tensors(run.file(name), ""))


def _withheld(run: Run, options: AuditOptions, results: Results) -> None:
    """Check 1.12. The auditor's own copy of a function stands in for the author's, if it has that digest."""
    own = function_digests(offered_functions(run, options.graders).values()).values() if run.withheld else ()
    lacking = [name for name in run.withheld if run.plan_receipt.digests[name] not in own]
    results.count(checks.HELD, len(run.plan_receipt.digests) - len(lacking))
    for name in lacking:
        results.skip(checks.HELD, f"{name} is withheld from this copy; ask the author for it")


def check_ties(run: Run, options: AuditOptions, results: Results) -> None:
    _withheld(run, options, results)
    with results.check(checks.COMMIT):
        _commit(run, options.repo)
    with results.check(checks.SIGNATURE):
        _signature(run, options)
    with results.check(checks.HELD_PLAN):
        _held_plan(run, options.plan)
    with results.check(checks.PARENT, int(run.plan.parent is not None)):
        if run.plan.parent or options.parent:
            _parent(run, options.parent)
