"""What summary.json holds, as typed values. docs/format.md says what the keys mean.

Build a value with keywords, change one with `msgspec.structs.replace`, and convert with `to_json` and `from_json`.
A field whose default is None is left out of the JSON while it is None. Any other None is written as null.
`int | float` marks the numbers that stay whole if they were given whole.
"""

from typing import Any

import msgspec
from msgspec import UNSET, Struct, UnsetType, field

FORMAT_VERSION = 1
# What versions up to 0.2.2 did not record, and what holds for their results.
OLDER_BAND = {"alpha": 0.0, "contigs": 1, "correlations_stored": False}
OLDER_GRAPH = {"between_contigs": 0, "all_rejected": {"count": 0, "names": []}}


class Input(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What was read: ``Input(**source.identity())``. Only some formats have the fields with a default."""

    path: str | list[str] | None  # None for an object in memory
    var: list[str]
    dtype: str
    observation_dims: dict[str, int]
    variable_dims: dict[str, int]
    patterns: list[str] | None = None  # as they were given, so that an update finds new files
    dosage: str | None = None  # what the number for a genotype counts
    valid_range: list[str] | None = None
    columns: dict[str, Any] | None = None  # how a table was read

    @property
    def paths(self) -> list[str]:
        return [self.path] if isinstance(self.path, str) else self.path or []


class Preparation(Struct, frozen=True, kw_only=True):
    resample: str | None
    detrend: bool
    standardize: bool
    method: str
    missing: str
    anomalies: list[str]
    covariates: list[str]
    regressors: int
    min_overlap: int


class Rows(Struct, frozen=True, kw_only=True):
    """Whether the observations form a series, and whether they had to be sorted by time."""

    ordered: bool | None
    reason: str
    sorted: bool


class Skipped(Struct, frozen=True, kw_only=True):
    """How many variables were wholly missing, and how many constant."""

    empty: int
    constant: int


class Missing(Struct, frozen=True, kw_only=True):
    """How many values the used variables lack, and how many of those variables lack any."""

    values: int
    variables: int


class Genome(Struct, frozen=True, kw_only=True):
    longest_bp: int  # from the first variant of a contig to its last


class BandSummary(Struct, frozen=True, kw_only=True):
    tau: int | float
    unit: str
    step: int | float
    c: int | float
    taper: str
    alpha: float  # the share of no taper that is mixed into the widest one
    sure: float | None  # None if it is too large for a float
    certified: bool
    standardized: bool
    given: bool  # whether τ was
    tau_aic: int | float
    tau_bic: int | float
    certified_aic: bool
    certified_bic: bool
    route: str
    exact_to: int | float
    span: int | float
    contigs: int
    entries: int
    estimate_stored: bool
    correlations_stored: bool


class RaisedFrom(Struct, frozen=True, kw_only=True):
    rule: str
    threshold: float


class AllRejected(Struct, frozen=True, kw_only=True):
    """The variables that have rejected pairs and no edge, and the names of the first few."""

    count: int
    names: list[str]


class GraphSummary(Struct, frozen=True, kw_only=True, omit_defaults=True):
    threshold: int | float
    r2: int | float | None
    rule: str
    score: str
    edges: int
    not_significant: int
    too_near: int
    rejected_kept: int | None = None  # the rows of rejected.parquet; None up to 0.2.2, which had no such file
    between_contigs: int
    unit: str | None
    min_distance: int | float | None
    chance_edges: float
    chance_resolution: float
    columns: list[str]
    screen: str
    bytes: int
    all_rejected: AllRejected
    raised_from: RaisedFrom | None = None
    rejected_at: int | float | None = None  # where not_significant and too_near were counted, once it was raised

    @property
    def first(self) -> RaisedFrom:
        """The rule and the threshold before any raising."""
        return self.raised_from or RaisedFrom(rule=self.rule, threshold=self.threshold)

    @property
    def tested_by(self) -> str | None:
        """The rule, fwer or fdr with its level, that each edge has passed, even if the threshold was raised since."""
        return self.first.rule if self.first.rule.startswith(("fwer", "fdr")) else None


class State(Struct, frozen=True, kw_only=True):
    """The pairs that are kept for an incremental update: those that reached `floor` with `n` rows."""

    n: int
    floor: float
    pairs: int


class Update(Struct, frozen=True, kw_only=True, omit_defaults=True):
    earlier_n: int
    incremental: bool = field(name="shortcut")
    reason: str | None  # why it was not
    gained: int | None = None
    lost: int | None = None


class Identity(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Checksums. `files` and `times` are None if there is nothing to sum, and UNSET if they were not recorded."""

    options: str
    files: str | UnsetType | None = UNSET
    variables: str | None = None
    values: str | None = None  # once prepared; a raised graph has none
    staged: str | None = None  # the values as they were read; none up to 0.2.2
    times: str | UnsetType | None = UNSET


class Summary(Struct, frozen=True, kw_only=True, omit_defaults=True):
    format_version: int
    n: int
    p: int
    input: Input
    preparation: Preparation
    effective_n: int | float
    effective_n_factors: dict[str, float] | None
    rows: Rows | None = None  # None up to 0.2.2
    left_in: dict[str, float]
    skipped: Skipped
    missing: Missing = field(name="gaps")
    genome: Genome | None = None
    variance_ratio: float | None = None  # the largest over the least, where the units may differ
    graph: GraphSummary | None = None
    state: State | None = None
    band: BandSummary | None = None
    update: Update | None = None
    reused_tasks: int
    notes: list[str]
    options: dict[str, Any]
    versions: dict[str, str]
    seconds: dict[str, float]
    identity: Identity
    run_id: str

    @property
    def made_by(self) -> str:
        """The version of streamcov."""
        return self.versions["streamcov"]


def to_json(value: Any) -> Any:
    """Any of these values, or a dict that holds some, as plain dicts, lists and numbers."""
    return msgspec.to_builtins(value, enc_hook=lambda number: number.item())  # NumPy's numbers


def from_json(values: dict[str, Any]) -> Summary:
    """A summary of this version or an earlier one. It raises ValueError for anything else."""
    older = {"band": OLDER_BAND, "graph": OLDER_GRAPH}
    completed = {name: defaults | values[name] for name, defaults in older.items() if name in values}
    return msgspec.convert(values | completed, Summary)
