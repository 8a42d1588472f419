"""The TPC-C-style suites: a sweep of the number of clients, and analytics beside transactions."""

import os
import time

from . import dataset
from .common import BENCH_DIR, BenchError, Settings, progress, read_sql
from .dataset import Dataset, schema_name
from .measure import Measurement, Period
from .pgbench import Pgbench, summarize
from .results import HWC, STOCK, UNCACHED, ClientStep, ClientSweep, Load, MixedLoad, Section
from .server import Server
from .session import Options, Session
from .sqlfile import Query, fill_in, read_queries
from .suite import STANDARD_SETTINGS, report_progress, workers_setting

_RAMP_UP_SECONDS = 1
_FULL_SIZE_SCALE = 0.1  # below this, warehouses shrink


def analytic_queries() -> list[Query]:
    return read_queries(BENCH_DIR / "tpcc/analytics.sql")


def _warehouse_size(options: Options) -> float:
    return min(1.0, options.scale / _FULL_SIZE_SCALE)


def variables(options: Options) -> dict[str, float]:
    """Those of tpcc/load.sql."""
    size = _warehouse_size(options)
    customers = round(3000 * size)
    return {
        "warehouses": options.warehouses,
        "items": round(100_000 * size),
        "customers": customers,
        "delivered": customers * 7 // 10,
        "names": min(1000, customers),
        "seed": options.seed,
    }


def check_consistency(server: Server, schema: str, values: dict[str, float], after: str) -> None:
    with server.connection.transaction():
        server.set_local(
            STANDARD_SETTINGS
            | {"search_path": schema, "hwc.enable": "off", "enable_nestloop": "off"}
        )
        query = fill_in(read_sql("tpcc/consistency.sql"), values)
        violated = [str(number) for (number,) in server.execute(query)]
    if violated:
        raise BenchError(
            f"TPC-C consistency conditions {', '.join(violated)} do not hold after {after}; "
            "--reload makes the tables anew"
        )


class Tpcc:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._server = session.server
        self._options = options = session.options
        size = _warehouse_size(options)
        self._variables = variables(options)
        self._size = f"{options.warehouses} warehouse{'s' * (options.warehouses > 1)}"
        if size < 1:
            self._size += f" at {size:.0%} of the standard size"
        self._schema = schema_name("tpcc", options.warehouses, "at", size)

    def load(self) -> None:
        files = ("tpcc/load.sql", "tpcc/transactions.sql")
        script = fill_in("".join(map(read_sql, files)), self._variables)

        def fill(server: Server) -> None:
            server.execute(script)

        self._session.provide(Dataset(self._schema, [script], fill))

    def sweep_clients(self) -> None:
        self.load()
        dataset.warm(self._server, self._schema)
        options = self._options
        ramp_up = _RAMP_UP_SECONDS if options.method.warmup else 0
        stock = "hwc.enable = off" if self._is_always_loaded() else "hwc not loaded"
        sweep = ClientSweep(
            f"TPC-C-style, {self._size}",
            f"{options.method.repetitions} interleaved runs of {options.seconds} s for each side, "
            f"each after {ramp_up} s of warm-up; no think time; stock is {stock}",
            options.latency_limit,
        )
        self._session.run.client_sweeps.append(sweep)
        progress(sweep.title)
        for clients in options.clients:
            step = ClientStep(clients, {STOCK: [], HWC: []})
            for number in range(options.method.repetitions):
                for side in (STOCK, HWC) if number % 2 == 0 else (HWC, STOCK):
                    load = self._run_once(side, clients, ramp_up, options.seed + number)
                    step.runs[side].append(load)
                    progress(f"  {clients} clients, {side}: {load.per_second:.0f} a second")
            sweep.steps.append(step)

    def _run_once(self, side: str, clients: int, ramp_up: int, seed: int) -> Load:
        log = self._pgbench(side, clients, seed).run(ramp_up + self._options.seconds)
        self._check_consistency(f"{clients} clients on {side}")
        ends = [transaction.end for transaction in log]
        load = summarize(log, [(min(ends) + ramp_up, max(ends))]) if len(log) > 1 else None
        if load is None:
            raise BenchError("too few transactions finished; raise --seconds")
        return load

    def run_mixed(self, queries: list[Query]) -> None:
        self.load()
        options = self._options
        clients = options.clients[0]
        workers = workers_setting(options.workers[0] if options.workers else 0)
        section = Section(
            "mixed",
            f"Analytics beside {clients} TPC-C-style client{'s' * (clients > 1)}, {self._size}",
            STANDARD_SETTINGS | options.settings | workers,
            f"{options.method.describe()}; all runs of a query in one snapshot",
            notes=dataset.warm(self._server, self._schema),
        )
        self._session.run.sections.append(section)
        progress(section.title)

        settings = section.settings | {"search_path": self._schema}
        with self._pgbench(HWC, clients, options.seed).in_background() as log:
            time.sleep(_RAMP_UP_SECONDS)
            periods = [Period("nothing", time.time(), time.time() + options.seconds)]
            time.sleep(options.seconds)
            for number, query in enumerate(queries, 1):
                measurement = Measurement(self._server, options.method, query, settings)
                section.cases.append(measurement.run())
                periods += measurement.periods
                report_progress(section.cases[-1], number, len(queries))
        self._check_consistency("the mixed run")

        mixed = MixedLoad(f"Transactions beside the analytics, {self._size}", {})
        for variant in ("nothing", STOCK, HWC, UNCACHED):
            if load := summarize(log, [(p.start, p.end) for p in periods if p.variant == variant]):
                mixed.beside[variant] = load
        self._session.run.mixed_loads.append(mixed)

    def _pgbench(self, side: str, clients: int, seed: int) -> Pgbench:
        settings = self._options.settings | {"search_path": self._schema} | self._loading(side)
        words = [os.environ.get("PGOPTIONS", "")]
        for name, value in settings.items():
            words.append("-c " + f"{name}={value}".replace("\\", "\\\\").replace(" ", "\\ "))
        conninfo = self._server.conninfo(options=" ".join(words))
        return Pgbench(conninfo, self._options.warehouses, clients, seed)

    def _is_always_loaded(self) -> bool:
        fresh = Server(self._server.database)
        with fresh.connection:
            return fresh.has_setting("hwc.enable")

    def _loading(self, side: str) -> Settings:
        """The settings that give a new connection hwc, or keep it away as far as possible."""
        if self._is_always_loaded():
            return {"hwc.enable": "on" if side == HWC else "off"}
        if side == STOCK:
            return {}
        others = self._server.value("SHOW session_preload_libraries")
        return {"session_preload_libraries": f"{others},hwc".lstrip(","), "hwc.enable": "on"}

    def _check_consistency(self, after: str) -> None:
        check_consistency(self._server, self._schema, self._variables, after)
