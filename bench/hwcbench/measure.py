"""Times one query in several ways and checks that they all give stock's answer.

All runs of a query share one connection and one read-only, repeatable-read transaction, which is
rolled back: they see the same rows whatever else is going on, and change nothing.  Only a suite's
own statement may write, and each of its runs is rolled back.
"""

import collections
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import psycopg

from .answers import Answer, difference, differs_only_in_ties
from .common import Settings
from .dataset import Dataset
from .duck import DuckError, DuckSession
from .results import DUCKDB, HWC, RADIX, SINGLE, STOCK, STOCK_JIT, UNCACHED, Case, Timing
from .server import Server, message_of
from .sqlfile import Query, split_ordering

_VARIANT_SETTINGS = {
    STOCK: {"hwc.enable": "off"},
    HWC: {"hwc.enable": "on"},
    UNCACHED: {"hwc.enable": "on", "hwc.enable_cache": "off"},
    STOCK_JIT: {"hwc.enable": "off", "jit": "on"},
    RADIX: {"hwc.enable": "on", "hwc.join_strategy": "radix"},
    SINGLE: {"hwc.enable": "on", "hwc.join_strategy": "single"},
}
CACHING_VARIANTS = (HWC, RADIX, SINGLE)
_TEXT_TYPE = 25


@dataclass(frozen=True)
class Method:
    warmup: int
    stock_warmup: int  # of the variants that have no cache to fill
    repetitions: int
    extra_repetitions: int
    noise: float  # the uncertainty of a ratio above which a case is repeated
    timeout_seconds: float
    jit: bool
    strategies: bool
    predictions: bool
    only_reports: bool = False  # hwc_explain_perf() makes every run, and no answer is checked
    once_over_seconds: float | None = None  # A longer run without the cache is not repeated.

    def has_enough(self, variant: str, timing: Timing) -> bool:
        limit = self.once_over_seconds
        if limit is None or variant in CACHING_VARIANTS or not timing.ms:
            return False
        return timing.ms[0] > limit * 1000

    def warmup_of(self, variant: str) -> int:
        return self.warmup if variant in CACHING_VARIANTS else self.stock_warmup

    def describe(self) -> str:
        text = f"{self.repetitions} interleaved runs after {self.warmup} to warm up"
        if self.stock_warmup != self.warmup:
            text += f" ({self.stock_warmup} for the sides without the column cache)"
        if self.once_over_seconds is not None:
            text += (
                f"; one run where a side without the cache takes over {self.once_over_seconds:g} s"
            )
        if self.only_reports:
            text += "; all made and timed by hwc_explain_perf(), without comparing answers"
        elif self.extra_repetitions:
            text += f"; up to {self.extra_repetitions} more while a ratio is noisy"
        return text


@dataclass(frozen=True)
class Staging:
    """What a query needs beyond being sent again and again."""

    # A copy of the data for stock alone, where one side's runs would help the other's
    stock_twin: Dataset | None = None

    # It is not timed, and returns a remark for the report or an empty string.
    before_each_run: Callable[[Server], str] | None = None

    # The statement whose plan is kept, if the query only calls a function
    explained: str = ""

    writes: bool = False

    # Its ORDER BY may leave open which rows pass the LIMIT, and it must be timed as it is.
    has_ties: bool = False

    @property
    def is_predicted(self) -> bool:
        """Predictions are held to the times of single queries that only read."""
        return not (self.before_each_run or self.explained or self.writes)


@dataclass(frozen=True)
class Period:
    """When a measured run took place, in seconds of the wall clock."""

    variant: str
    start: float
    end: float


@dataclass
class Measurement:
    server: Server
    method: Method
    query: Query
    settings: Settings
    duck: DuckSession | None = None
    staging: Staging = field(default_factory=Staging)
    periods: list[Period] = field(default_factory=list)

    baseline = STOCK  # the variant whose answer the others must give

    def __post_init__(self) -> None:
        self._case = Case(self.query.name, self.query.sql, self.query.settings)
        self._reference: Answer | None = None  # stock's first answer
        self._unchecked: list[tuple[str, Answer]] = []  # those that came before it
        self._differing: list[tuple[str, Answer, str]] = []  # with how each differs

    def run(self) -> Case:
        try:
            self._begin()
            self._plan()
            self._repeat()
            self._judge()
        except psycopg.Error as error:
            self._case.failure = message_of(error)
        if self.server.connection.broken:
            self._case.failure = f"lost the connection: {self._case.failure}"
            self.server.reconnect()
        else:
            self.server.execute("ROLLBACK")
        if self.duck:
            self._time_duckdb(self.duck)
        return self._case

    def _begin(self) -> None:
        self.server.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        self.server.set_local(self.settings)
        for statement in self.query.setup:
            self._execute_one(statement)
        self.server.set_local(self.query.settings)
        if not self.staging.writes:
            self.server.execute("SET TRANSACTION READ ONLY")
        self.server.execute("SAVEPOINT variant")

    def _execute_one(self, statement: str) -> psycopg.Cursor[tuple[str]]:
        # Binary results imply the extended protocol, which refuses a second statement.
        return self.server.connection.execute(statement, binary=True)

    def _settings_of(self, variant: str) -> Settings:
        return _VARIANT_SETTINGS[variant]

    def _switch_to(self, variant: str) -> None:
        self.server.execute("ROLLBACK TO variant")
        if self.staging.stock_twin and variant in (STOCK, STOCK_JIT):
            self.server.set_local({"search_path": self.staging.stock_twin.schema})
        if self.staging.before_each_run:
            remark = self.staging.before_each_run(self.server)
            if remark and remark not in self._case.remarks:
                self._case.remarks.append(remark)
        timeout = {"statement_timeout": str(max(1, round(self.method.timeout_seconds * 1000)))}
        self.server.set_local(self._settings_of(variant) | timeout)

    def _explain(self, variant: str, command: str = "EXPLAIN") -> str:
        self._switch_to(variant)
        lines = self._execute_one(f"{command} {self.staging.explained or self.query.sql}")
        return "\n".join(line for (line,) in lines)

    def _plan(self) -> None:
        def add(variant: str) -> None:
            self._case.timings[variant] = Timing(plan=self._explain(variant))

        add(STOCK)
        add(HWC)
        if self.method.only_reports:
            return
        if self.server.value("SELECT current_setting('hwc.enable_cache', true)") == "on":
            add(UNCACHED)
        if self.method.jit:
            add(STOCK_JIT)
        if self.method.strategies and "HwcRadixJoin" in self._case.timings[HWC].plan:
            add(RADIX)
            add(SINGLE)

    def _plan_again(self) -> None:
        """The planner knows what is cached, so the first runs may have changed the plan."""
        for variant, timing in self._case.timings.items():
            if variant in CACHING_VARIANTS and timing.ms and not timing.timed_out:
                timing.plan = self._explain(variant)

    def _rounds(self, count: int) -> Iterator[list[str]]:
        """The order of the variants in each round, without those that failed or timed out."""
        timings, first = self._case.timings, self.baseline
        others = collections.deque(variant for variant in timings if variant != first)
        for number in range(count):
            if timings[first].error:
                return
            # Neither drift nor what a predecessor leaves in the caches may favour one variant.
            order = [first, *others] if number % 2 == 0 else [*others, first]
            yield [v for v in order if not (timings[v].error or timings[v].timed_out)]
            others.rotate()

    def _repeat(self) -> None:
        method = self.method
        is_predicted = method.predictions and self.staging.is_predicted
        warmup = max(method.warmup, method.stock_warmup)
        rounds = self._rounds(warmup + method.repetitions + method.extra_repetitions)
        for number, variants in enumerate(rounds, -warmup):
            if number >= method.repetitions and not self._is_noisy():
                break
            for variant in variants:
                timing = self._case.timings[variant]
                if number < -method.warmup_of(variant) or method.has_enough(variant, timing):
                    continue
                ms = self._run(variant, timing)
                if ms is not None and number >= 0:
                    timing.ms.append(ms)
                    self.periods.append(Period(variant, time.time() - ms / 1000, time.time()))
                    if is_predicted and variant in (STOCK, HWC):
                        self._observe(variant, timing, ms)
        self._plan_again()

    def _report(self, timing: Timing) -> float:
        """Notes the prediction for the whole query, and returns the time that the report gives."""
        call = f"SELECT {self.server.function('hwc_explain_perf')}(%s, format => 'json')::json"
        (report,) = self.server.value(call, (self.query.sql,))
        timing.predicted_ms = report["Planning Time"] + report["Perf Predicted ms"]
        return float(report["Planning Time"] + report["Execution Time"])

    def _observe(self, variant: str, timing: Timing, ms: float) -> None:
        if not self.method.only_reports:
            self._switch_to(variant)
            ms = self._report(timing)
        timing.observed_ms.append(ms)

    def _is_noisy(self) -> bool:
        speedup = self._case.speedup()
        timed_out = any(self._case.timings[variant].timed_out for variant in (STOCK, HWC))
        if self.method.only_reports:
            return False
        return speedup is not None and not timed_out and speedup.uncertainty > self.method.noise

    def _run(self, variant: str, timing: Timing) -> float | None:
        self._switch_to(variant)
        start = time.perf_counter()
        try:
            if self.method.only_reports:
                return self._report(timing)
            cursor = self.server.execute(self.query.sql)  # returns once every row has arrived
        except psycopg.Error as error:
            if self.server.connection.broken:
                raise psycopg.OperationalError(f"{variant}: {message_of(error)}") from error
            at_limit = time.perf_counter() - start >= self.method.timeout_seconds
            if isinstance(error, psycopg.errors.QueryCanceled) and at_limit:
                timing.timed_out, timing.ms = True, [self.method.timeout_seconds * 1000]
            else:
                timing.error, timing.ms = message_of(error), []
            return None
        ms = (time.perf_counter() - start) * 1000
        self._check(variant, _answer_of(cursor))
        return ms

    def _time_duckdb(self, duck: DuckSession) -> None:
        """Apart from the server's runs: the one that followed DuckDB would find cold caches."""
        try:
            for _ in range(max(1, self.method.stock_warmup)):  # it has no pg_prewarm
                _, rows = duck.run(self.query.sql)
            if self._case.rows not in (None, rows):
                raise DuckError(f"{rows} rows, where stock has {self._case.rows}")
            samples = [duck.run(self.query.sql)[0] for _ in range(self.method.repetitions)]
            self._case.timings[DUCKDB] = Timing(samples)
        except DuckError as error:
            self._case.remarks.append(f"DuckDB: {error}")

    def _check(self, variant: str, answer: Answer) -> None:
        if self._reference is None:
            if variant != self.baseline:
                self._unchecked.append((variant, answer))
                return
            self._reference = answer
            self._case.rows = len(answer.rows)
            while self._unchecked:
                self._check(*self._unchecked.pop())
        elif found := difference(self._reference, answer, self.query.sql):
            self._differing.append((variant, answer, found))

    def _excuse_ties(self, reference: Answer) -> None:
        body, order_by, _ = split_ordering(self.query.sql)

        def ordered(direction: str) -> Answer:
            self._switch_to(self.baseline)
            self.server.set_local({"statement_timeout": "0"})  # Stock has finished it before.
            columns = ", ".join(f"{i + 1} {direction}" for i in range(len(reference.names)))
            keys = f"{order_by}, {columns}" if order_by else f" ORDER BY {columns}"
            return _answer_of(self.server.execute(body + keys))

        both = ordered("ASC"), ordered("DESC")
        self._differing = [
            (variant, answer, found)
            for variant, answer, found in self._differing
            if (answer.names, answer.types) != (reference.names, reference.types)
            or len(answer.rows) != len(reference.rows)
            or not differs_only_in_ties(answer, *both)
        ]

    def _judge(self) -> None:
        case = self._case
        if self._differing and self._reference and self.staging.has_ties:
            self._excuse_ties(self._reference)
        if any(variant == self.baseline for variant, _, _ in self._differing):
            case.remarks.append(f"not checked: {self.baseline}'s own answer varies")
        elif self._differing:
            variant, _, found = self._differing[0]
            case.failure = f"{variant} gave another answer: {found}"
        elif case.timings[self.baseline].timed_out and self._reference is None:
            case.remarks.append(f"not checked: {self.baseline} timed out")
        for variant, timing in case.timings.items():
            if timing.error and not case.failure:
                case.failure = f"{variant} failed: {timing.error}"


def _answer_of(cursor: psycopg.Cursor[object]) -> Answer:
    result = cursor.pgresult
    assert result is not None
    if result.status == psycopg.pq.ExecStatus.COMMAND_OK:  # It tells how many rows were written.
        return Answer(["status"], [_TEXT_TYPE], [(result.command_status,)])
    columns = range(result.nfields)
    return Answer(
        [(result.fname(i) or b"").decode() for i in columns],
        [result.ftype(i) for i in columns],
        [tuple(result.get_value(row, i) for i in columns) for row in range(result.ntuples)],
    )
