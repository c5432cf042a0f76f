"""`qmal evaluate`: a saved model's metrics on labelled rows."""

from qmal.cli.console import JsonFlag, progress_bars
from qmal.cli.data_options import DataArgument, with_data_options
from qmal.cli.model_options import FprOption, ModelArgument, read_for
from qmal.data.task import Task


@with_data_options
def evaluate(
    model: ModelArgument, data: DataArgument, *, fpr: FprOption = None, as_json: JsonFlag = False, task: Task
) -> None:
    """Score a model on all of a file, or on a named set's test part. Rows unseen in training are scored apart."""
    from qmal.evaluate import scoring
    from qmal.models.file import load
    from qmal.report.terminal import result_text

    estimator = load(model)
    with progress_bars():
        result = scoring.evaluate(estimator, read_for(estimator, data, task, labelled=True), fpr=fpr)
    print(result.model_dump_json(indent=2) if as_json else result_text(result))
