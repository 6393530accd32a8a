"""`mixgrm judge`: its arguments."""

import typer

from mixgrm.cli import options


def judge(
    context: typer.Context,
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
    from mixgrm.cli.inputs import open_input
    from mixgrm.cli.judge_run import run_judge
    from mixgrm.judging.judge import Judge
    from mixgrm.judging.records import RECORD_FORMAT
    from mixgrm.judging.settings import JudgeSettings

    with reporting_errors(), open_input(context) as given:
        listed = options.file_text(principles).splitlines() if principles else []
        settings = options.settings_from(context, JudgeSettings.model_fields) | {
            "principles": [text.strip() for text in [*(principle or []), *listed] if text.strip()],
            "template": options.file_text(template) if template else None,
        }
        results = given.results(output, RECORD_FORMAT, overwrite=overwrite)
        with Judge(model, **settings) as the_judge, results.open() as write:
            succeeded = run_judge(the_judge, model, given, write, show=show)
    raise typer.Exit(0 if succeeded else 1)
