"""`mixgrm judge`: its arguments."""

from functools import partial

import typer

from mixgrm.cli import options


def judge(
    source: options.Input,
    model: options.Model,
    base_url: options.BaseUrl = None,
    engine: options.Backend = "auto",
    concurrency: options.Concurrency = 32,
    max_tokens: options.MaxTokens = None,
    temperature: options.Temperature = 0.0,
    seed: options.Seed = 0,
    extra_body: options.ExtraBody = None,
    cache_dir: options.CacheDir = None,
    cache: options.Cache = True,
    style: options.JudgingStyle = None,
    orders: options.Orders = "both",
    steps: options.Steps = None,
    principle: options.Principles = None,
    principles: options.PrinciplesFile = None,
    template: options.Template = None,
    file_format: options.FileFormat = None,
    columns: options.Columns = None,
    labels: options.Labels = None,
    config: options.Config = None,
    split: options.Split = None,
    limit: options.Limit = None,
    skip_bad_rows: options.SkipBadRows = False,
    output: options.Output = None,
    overwrite: options.Overwrite = False,
    show: options.Show = False,
) -> None:
    """Judge pairs of responses, and write one JSON line for each."""
    # Imported here, so that --help is quick.
    from mixgrm.cli.display import reporting_errors
    from mixgrm.cli.judge_run import JudgeRun
    from mixgrm.data.examples import Schema
    from mixgrm.data.sources import open_source
    from mixgrm.judging.judge import Judge

    with reporting_errors(), open_source(source, file_format, config, split) as opened:
        listed = options.file_text(principles).splitlines() if principles else []
        make_judge = partial(
            Judge,
            model,
            base_url=base_url,
            style=style,
            orders=orders,
            steps=steps,
            principles=[text.strip() for text in [*(principle or []), *listed] if text.strip()],
            template=options.file_text(template) if template else None,
            max_tokens=max_tokens,
            temperature=temperature,
            seed=seed,
            concurrency=concurrency,
            engine=engine,
            extra_body=options.json_object(extra_body, "--extra-body"),
            cache=cache,
            cache_dir=cache_dir,
        )
        schema = Schema(
            options.assignments(columns, "--columns"), options.assignments(labels, "--labels")
        )
        run = JudgeRun(opened, schema, limit, output, model)
        total = run.check(skip_bad_rows=skip_bad_rows, overwrite=overwrite)
        tally = run.judge(make_judge, total, show=show)
    raise typer.Exit(1 if tally.outcomes["failed"] else 0)
