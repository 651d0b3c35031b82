"""The flags. Each defaults to None, which leaves the job file's value or the job's default."""

from inspect import Parameter, Signature
from typing import Annotated, Any

from typer import Argument, Option

from swarmcluster.flows.methods import METHODS
from swarmcluster.flows.verbs.table import Verb


def _flag(metavar: str | None, text: str, *names: str) -> Any:
    """Make one of Typer's options."""
    return Option(*names, metavar=metavar, help=text, show_default=False)


_Text = str | None
_Whole = int | None
_Switch = bool | None

Stored = Annotated[str, Argument(metavar="RUN", help="A run, or a schedule's folder of runs.")]
Inputs = Annotated[
    list[str] | None, Argument(metavar="INPUT...", help="Files, folders, globs or URLs.")
]
Output = Annotated[_Text, _flag("RUN", "The folder or URL to write.", "-o", "--output")]
JobFile = Annotated[_Text, _flag("JOB.toml", "Settings; flags override them.", "--job")]
Overwrite = Annotated[_Switch, _flag(None, "Replace a run at the output.", "--overwrite")]
DryRun = Annotated[bool, _flag(None, "Print the stages and their needs.", "--dry-run")]
Json = Annotated[bool, _flag(None, "Print the result as JSON.", "--json")]

Method = Annotated[_Text, _flag("NAME", f"auto (default), {', '.join(METHODS)}.")]
K = Annotated[_Text, _flag("N|A..B", "Clusters, or a range. Default: found.", "-k")]
Metric = Annotated[_Text, _flag("NAME", "euclidean, cosine or haversine.")]
Seed = Annotated[_Whole, _flag("N", "Default: 0.")]
Set = Annotated[list[str] | None, _flag("NAME=VALUE", "A parameter of the estimator.")]
Previous = Annotated[_Text, _flag("RUN", "Continue this run's clusters.")]
Map = Annotated[_Switch, _flag(None, "Give every row two coordinates.", "--map/--no-map")]

Id = Annotated[_Text, _flag("COL", "The rows' IDs.")]
Columns = Annotated[_Text, _flag("A,B", "Cluster only these.")]
Exclude = Annotated[_Text, _flag("A,B", "Never store or show these.")]
Describe = Annotated[_Text, _flag("A,B", "Profile these, but do not cluster them.")]
Kinds = Annotated[
    list[str] | None,
    _flag("COL=KIND", "Take a column as a kind, such as number or category.", "--kind"),
]
Embed = Annotated[_Text, _flag("MODEL", "Embed the text: a model hub's name, or a folder.")]
Prompt = Annotated[_Text, _flag("TEXT", "Put this before each text that is embedded.")]
Text = Annotated[_Text, _flag("A,B", "Cluster the documents in these columns.")]
StopWords = Annotated[_Text, _flag("A,B", "Words and phrases to leave out of the documents.")]
Weight = Annotated[_Text, _flag("COL", "How many times each row counts.")]
Truth = Annotated[_Text, _flag("COL", "Known classes to score against.")]
Per = Annotated[_Text, _flag("COL", "Cluster the entities of a log of events.")]
Time = Annotated[_Text, _flag("COL", "The log's clock; COL:dmy or COL:mdy for 1/2/2024.")]
Window = Annotated[_Text, _flag("TIME", "Only the log's latest events, such as 180d.")]
Join = Annotated[_Text, _flag("FILE", "Add its columns, by ID or by file name.")]

Impute = Annotated[
    _Switch, _flag(None, "Fill every gap with a median, or none.", "--impute/--no-impute")
]
Transform = Annotated[_Text, _flag("NAME", "auto (default), none, log1p or arcsinh.")]
Cofactor = Annotated[float | None, _flag("X", "arcsinh(value / X). Default: 5, or to suit FCS.")]
Scale = Annotated[_Text, _flag("NAME", "auto (default), none, standard or robust.")]
Components = Annotated[_Whole, _flag("N", "Reduce to so many dimensions first.")]

Delimiter = Annotated[_Text, _flag("CHAR", "What separates fields, such as ; or tab.")]
Decimal = Annotated[_Text, _flag("CHAR", "The decimal mark: . or ,")]
Encoding = Annotated[_Text, _flag("NAME", "Such as utf-8 or cp1252.")]
Header = Annotated[_Switch, _flag(None, "Has a row of names.", "--header/--no-header")]
SkipRows = Annotated[_Whole, _flag("N", "Rows above the table.")]
Sheet = Annotated[_Text, _flag("NAME", "The workbook's sheet.")]
Compensate = Annotated[
    _Switch, _flag(None, "Apply FCS files' spillover matrices.", "--compensate/--no-compensate")
]

Scheduler = Annotated[_Text, _flag("WHICH", "threads (default), processes or an address.")]
Workers = Annotated[_Whole, _flag("N", "Threads or processes. Default: one a core.")]
MemoryLimit = Annotated[_Text, _flag("SIZE", "For each process, such as 2GB.")]
WaitForWorkers = Annotated[_Text, _flag("TIME", "How long a cluster may have none. Default: 10m.")]
Scratch = Annotated[_Text, _flag("FOLDER", "For temporary files; the workers must reach it.")]

ResultFile = Annotated[
    str, _flag("FILE", "A .csv or .parquet file. Default: print CSV.", "-o", "--output")
]
OverwriteFile = Annotated[
    bool, _flag(None, "Replace a file that is no earlier result.", "--overwrite")
]


def signature_of(verb: Verb) -> Signature:
    """The parameters of a verb's command: the stored run, its own flags and the usual ones."""
    parameters = [_parameter("stored", Stored, Parameter.empty), _parameter("output", Output)]
    for flag in verb.flags:
        dashes = "-" if len(flag.name) == 1 else "--"
        option = _flag(flag.metavar, flag.help, dashes + flag.name.replace("_", "-"))
        annotation = (
            Annotated[list[str] | None, option] if flag.repeats else Annotated[_Text, option]
        )
        default = Parameter.empty if flag.is_required else None
        parameters.append(_parameter(flag.name, annotation, default))
    parameters += [
        _parameter("scheduler", Scheduler),
        _parameter("workers", Workers),
        _parameter("memory_limit", MemoryLimit),
        _parameter("wait_for_workers", WaitForWorkers),
        _parameter("overwrite", Overwrite),
        _parameter("as_json", Json, False),
    ]
    return Signature(parameters)


def _parameter(name: str, annotation: Any, default: Any = None) -> Parameter:
    """Make a keyword parameter for a signature."""
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
