#!/usr/bin/python3
"""Tests the hardware counters on simulated processors, and against perf stat on this one.

The encodings and the formulas here are copied from Linux's tools/perf/pmu-events, under their names
there.  A simulated processor refuses any other event, and counts each at a steady rate.
"""

import contextlib
import json
import os
import re
import shutil
import subprocess
import unittest
from dataclasses import dataclass, field, replace
from pathlib import Path

from psycopg.rows import namedtuple_row
from support import SERIAL, build_library, connect, main, other_cluster, value

TABLE = "CREATE TABLE t AS SELECT i, i * 7919 % 100000 k FROM generate_series(1, 100000) i"
JOIN = "SELECT count(*) FROM t a JOIN t b ON a.i = b.k"
SHARES = ("retiring", "bad_speculation", "frontend", "backend")
HARDWARE, CACHE, RAW = 0, 3, 4
HOUR_NS = 3600 * 10**9

# Rates are counts in a nanosecond.
CYCLES, L2_MISSES, LLC_MISSES = 3, 0.02, 0.01
PORTABLE = {
    "cycles": (HARDWARE, 0, CYCLES),
    "instructions": (HARDWARE, 1, 5),
    "branch_misses": (HARDWARE, 5, 0.03),
    "l1_misses": (CACHE, 0x10000, 0.07),
    "llc_misses": (CACHE, 0x10002, LLC_MISSES),
    "tlb_misses": (CACHE, 0x10003, 0.004),
}


@dataclass
class Core:
    events: dict  # the rate of each raw event
    slots: float = 0
    shares: tuple = ()
    portable: dict = field(default_factory=PORTABLE.copy)


def skylake(recovery_event):
    slots, retired, issued, not_delivered, recovery = 4 * CYCLES, 4, 4.6, 2, 0.1
    events = {0x3C: CYCLES, 0x2C2: retired, 0x10E: issued, 0x19C: not_delivered}
    frontend = not_delivered / slots
    bad_speculation = (issued - retired + 4 * recovery) / slots
    backend = 1 - frontend - (issued + 4 * recovery) / slots
    events |= {recovery_event: recovery, 0x10D1: L2_MISSES}
    return Core(events, slots, (retired / slots, bad_speculation, frontend, backend))


def cove(dropping_event=None, clears_event=None):
    slots, retired, bubbles, backend_bound = 16, 5, 3, 6
    dropping, clears = 0.5 if dropping_event else 0, 0.1 if clears_event else 0
    events = {0x1A4: slots, 0x2C2: retired, 0x19C: bubbles, 0x2A4: backend_bound}
    events |= {dropping_event: dropping, clears_event: clears, 0x10D1: L2_MISSES}
    frontend, backend = (bubbles - dropping) / slots, (backend_bound + 5 * clears) / slots
    retiring = retired / slots
    return Core(events, slots, (retiring, 1 - frontend - backend - retiring, frontend, backend))


def atom(width, l2_event, *topdown_events):
    """It runs at half the rate of the performance core beside it."""
    slots, shares = width * CYCLES / 2, (0.5, 0.05, 0.25, 0.2)
    events = {code: share * slots for code, share in zip(topdown_events, shares, strict=True)}
    portable = {name: (kind, code, rate / 2) for name, (kind, code, rate) in PORTABLE.items()}
    return Core(events | {0x3C: CYCLES / 2, l2_event: L2_MISSES / 2}, slots, shares, portable)


def zen(fills_from_outside, width=0):
    """The kernel has no portable event for its last-level misses."""
    events = {0x864: L2_MISSES, fills_from_outside << 8 | 0x43: LLC_MISSES}
    portable = {name: event for name, event in PORTABLE.items() if name != "llc_misses"}
    if not width:
        return Core(events, portable=portable)
    slots, retired, dispatched, frontend, backend = width * CYCLES, 5, 6, 3, 7
    events |= {0x76: CYCLES, 0xC1: retired, 0x7AA: dispatched}
    events |= {0x1000001A0: frontend, 0x100001EA0: backend}
    parts = (retired, dispatched - retired, frontend, backend)
    return Core(events, slots, tuple(part / slots for part in parts), portable)


def neoverse(width, front_cycles, back_cycles, recovery_event=0x10, erratum=0):
    slots, retired, spec, front, back, recovery = width * CYCLES, 4, 5, 5, 4, 0.05
    events = {0x11: CYCLES, 0x3A: retired, 0x3B: spec, 0x3E: front, 0x3D: back, 0x17: L2_MISSES}
    used = 1 - (front + back - erratum * CYCLES) / slots
    shares = (
        retired / spec * used,
        (1 - retired / spec) * used + (front_cycles + back_cycles) * recovery / CYCLES,
        (front - erratum * CYCLES) / slots - front_cycles * recovery / CYCLES,
        back / slots - back_cycles * recovery / CYCLES,
    )
    return Core(events | {recovery_event: recovery}, slots, shares)


def x86(vendor, family, model):
    return f"vendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t\t: {model}\nmodel name\t: 9\n"


def intel(model):
    return x86("GenuineIntel", 6, model)


def amd(family, model):
    return x86("AuthenticAMD", family, model)


def arm(part, revision=0):
    return (
        f"CPU implementer\t: 0x41\nCPU variant\t: 0x0\nCPU part\t: {part:#x}\n"
        f"CPU revision\t: {revision}\n"
    )


@dataclass
class Machine:
    cpuinfo: str
    counters: int
    cores: list
    smt: bool = False
    watchdog: bool = True
    turn_ns: int = 1009

    def files(self):
        files = {
            "proc/cpuinfo": self.cpuinfo,
            "proc/sys/kernel/nmi_watchdog": int(self.watchdog),
            "sys/devices/system/cpu/smt/active": int(self.smt),
        }
        lines = [(len(self.cores), self.counters, int(self.watchdog), self.turn_ns)]
        for number, core in enumerate(self.cores):
            name, pmu = (("cpu_core", RAW), ("cpu_atom", 10), ("cpu_lowpower", 11))[number]
            extension = pmu << 32 if len(self.cores) > 1 else 0
            if extension:
                files[f"sys/bus/event_source/devices/{name}/type"] = pmu
            lines += [(pmu, code, number, rate) for code, rate in core.events.items() if code]
            for kind, code, rate in core.portable.values():
                lines.append((kind, extension | code, number, rate))
        return files | {"pmu": "\n".join(" ".join(map(str, line)) for line in lines)}

    def rate(self, counter):
        """The process spends as long on each kind of core."""
        rate = L2_MISSES if counter == "l2_misses" else PORTABLE[counter][2]
        return (
            rate * sum(core.portable["cycles"][2] / CYCLES for core in self.cores) / len(self.cores)
        )

    def shares(self):
        slots = sum(core.slots for core in self.cores)
        return [sum(core.slots * core.shares[s] for core in self.cores) / slots for s in range(4)]


GRACEMONT = atom(5, 0x10D1, 0xC2, None, 0x71, 0x74)
CRESTMONT = atom(6, 0x80D1, 0x72, 0x73, 0x71, 0x74)
SKYMONT = atom(8, 0x80D1, 0x2C2, 0x73, 0x19C, 0x2A4)
ZEN_4 = Machine(amd(25, 0x11), 6, [zen(0xDC, 6)], smt=True)
WITH_TOP_DOWN = {
    "Broadwell": Machine(intel(0x4F), 8, [skylake(0x100030D)]),
    "Skylake": Machine(intel(0x55), 8, [skylake(0x10D)]),
    "Ice Lake": Machine(intel(0x6A), 8, [cove(0x100D, 0x104010D)], smt=True),
    "Sapphire Rapids": Machine(intel(0x8F), 8, [cove(0x10AD)], smt=True),
    "Alder Lake": Machine(intel(0x97), 6, [cove(0x10AD), GRACEMONT]),
    "Meteor Lake, not multiplexed": Machine(intel(0xAA), 14, [cove(0x10AD), CRESTMONT]),
    "Arrow Lake": Machine(intel(0xC5), 8, [cove(), SKYMONT, CRESTMONT]),
    "Zen 4": ZEN_4,
    "Zen 5": Machine(amd(26, 0x02), 6, [zen(0xDC, 8)], watchdog=False),
    "Neoverse V1": Machine(arm(0xD40), 7, [neoverse(8, 4, 0)]),
    "Neoverse N2 r0p2": Machine(arm(0xD49, 2), 7, [neoverse(5, 1, 3, erratum=1)]),
    "Neoverse N2 r0p3": Machine(arm(0xD49, 3), 7, [neoverse(5, 1, 3)]),
    "Neoverse V2": Machine(arm(0xD4F), 7, [neoverse(8, 1, 3)]),
    "Neoverse N3": Machine(arm(0xD8E), 7, [neoverse(5, 1, 0, 0x8162)]),
    "Neoverse V3": Machine(arm(0xD84), 7, [neoverse(10, 1, 0, 0x8162)]),
}
WITHOUT_TOP_DOWN = {
    "Skylake with SMT": Machine(intel(0x55), 4, [skylake(0x10D)], smt=True),
    "Zen 2": Machine(amd(23, 0x31), 6, [zen(0x58)]),
    "Zen 3": Machine(amd(25, 0x01), 6, [zen(0x5C)]),
    "a guest with three counters": replace(ZEN_4, counters=3),
    "Neoverse N1": Machine(arm(0xD0C), 7, [Core({0x17: L2_MISSES})]),
}


def figure(report, name):
    return report.get(f"Perf {name.replace('_', ' ').title()}")


def skip_without_perf_events(connection):
    report = value(connection, "SELECT hwc_explain_perf('SELECT 1', format => 'json')")
    if "perf_event_open counted" not in report:
        raise unittest.SkipTest("perf_event_open is not allowed here")


def setUpModule():
    with connect("hwc") as connection:
        connection.execute(f"CREATE EXTENSION hwc; {TABLE}; ANALYZE t")
        skip_without_perf_events(connection)


class Simulated(unittest.TestCase):
    """Its counter of page faults gives the nanoseconds in which the others should have counted."""

    @classmethod
    def setUpClass(cls):
        cls.folder = Path(os.environ["PGHOST"], "machine")
        preloaded = [os.environ.get("HWC_SERVER_PRELOAD", ""), build_library("perf/simulated_pmu")]
        os.environ["HWC_SERVER_PRELOAD"] = " ".join(preloaded)
        os.environ["HWC_SIMULATED_MACHINE"] = str(cls.folder)
        cls.cluster = other_cluster("simulated")
        cls.cluster.create()
        stack = contextlib.ExitStack()
        cls.addClassCleanup(stack.close)
        stack.enter_context(cls.cluster.running({}))
        with connect(host=str(cls.cluster.directory), port=cls.cluster.port) as connection:
            connection.execute(f"CREATE EXTENSION hwc; {TABLE}; ANALYZE t")

    def setUp(self):
        self.connection = connect(
            "hwc",
            host=str(self.cluster.directory),
            port=self.cluster.port,
            row_factory=namedtuple_row,
        )
        self.addCleanup(self.connection.close)
        self.sql = self.connection.execute
        self.sql(f"{SERIAL}; SET hwc.force = on")

    def simulate(self, machine):
        shutil.rmtree(self.folder, ignore_errors=True)
        for name, text in machine.files().items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(f"{text}\n")

    def report(self, form, verbose=False):
        call = "SELECT hwc_explain_perf(%s, format => %s, verbose => %s)"
        rows = self.sql(call, (JOIN, form, verbose))
        return "\n".join(line for (line,) in rows)

    def text(self, verbose=False):
        return " ".join(self.report("text", verbose).split())

    def check_counts(self, machine):
        self.simulate(machine)
        (report,) = json.loads(self.report("json"))
        for counter in (*PORTABLE, "l2_misses"):
            expected = machine.rate(counter) * figure(report, "page_faults")
            self.assertAlmostEqual(figure(report, counter) / expected, 1, delta=0.1, msg=counter)
        return report

    def test_each_vendors_breakdown(self):
        for name, machine in WITH_TOP_DOWN.items():
            with self.subTest(name):
                report = self.check_counts(machine)
                for share, expected in zip(SHARES, machine.shares(), strict=True):
                    found = figure(report, f"{share}_share")
                    self.assertAlmostEqual(found, expected, delta=0.005, msg=share)
                slots = sum(core.slots for core in machine.cores) / len(machine.cores)
                found = figure(report, "slots") / figure(report, "page_faults")
                self.assertAlmostEqual(found / slots, 1, delta=0.1)
                is_multiplexed = re.search(r"multiplexed.* [1-7]?\d%", report["Perf Counters"])
                self.assertEqual(not is_multiplexed, "not multiplexed" in name)

    def test_no_breakdown_without_its_events(self):
        for name, machine in WITHOUT_TOP_DOWN.items():
            with self.subTest(name):
                report = self.check_counts(machine)
                self.assertFalse([key for key in report if re.search("Share$|Backend", key)])

    def test_an_unknown_processor_has_the_portable_events(self):
        self.simulate(Machine(x86("Other", 1, 1), 4, [Core({})]))
        (report,) = json.loads(self.report("json"))
        self.assertTrue(all(figure(report, counter) for counter in PORTABLE))

    def test_a_group_that_never_ran_is_not_measured(self):
        self.simulate(replace(ZEN_4, turn_ns=HOUR_NS))
        nodes = self.sql("SELECT * FROM hwc_perf(%s)", (JOIN,)).fetchall()
        self.assertTrue(any(node.instructions for node in nodes))
        self.assertEqual({(node.tlb_misses, node.slots) for node in nodes}, {(None, None)})
        self.assertRegex(
            self.text(verbose=True), "tlb_misses not measured.* top-down: not measured"
        )

    def test_short_nodes_miss_a_turn(self):
        self.simulate(replace(ZEN_4, turn_ns=5_000_000))
        self.sql("SET hwc.enable = off")
        query = "SELECT random() UNION ALL " * 5 + "SELECT count(*) FROM generate_series(1, 900000)"
        nodes = self.sql("SELECT * FROM hwc_perf(%s)", (query,)).fetchall()
        short = [node for node in nodes if node.node_type == "Result"]
        self.assertTrue(any(node.slots for node in nodes))
        self.assertIn(None, [count for node in short for count in (node.cycles, node.slots)])
        self.assertNotIn(0, [count for node in short for count in (node.cycles, node.slots)])
        for node in nodes:
            self.assertEqual(node.breakdown == "measured", node.instructions is not None)

    def test_every_form_has_the_breakdown(self):
        self.simulate(ZEN_4)
        said = r"retiring \d+%, bad speculation \d+%, front end \d+%, back end \d+%"
        self.assertRegex(self.text(), f"top-down: {said}")
        self.assertRegex(self.report("json"), f'"Perf Top Down": "{said}')
        self.assertRegex(self.report("html"), f'"top_down": "{said}')
        self.assertIn(
            "top-down",
            value(self.connection, "SELECT detail FROM hwc_status() WHERE name = 'counters'"),
        )

        self.sql("SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0")
        self.sql("SET max_parallel_workers_per_gather = 1; SET parallel_leader_participation = off")
        nodes = self.sql("SELECT * FROM hwc_perf(%s)", (JOIN,)).fetchall()
        phases = [part for node in nodes for part in (node.phases or {}).values()]
        workers = [
            node.processes["worker 0"] for node in nodes if "worker 0" in (node.processes or {})
        ]
        for parts in (phases, workers):
            longest = max(parts, key=lambda part: part.get("slots", 0))
            total = sum(longest[f"{share}_share"] for share in (*SHARES, "other_thread"))
            self.assertAlmostEqual(total, 1, places=5)


class AgainstPerfStat(unittest.TestCase):
    def setUp(self):
        self.connection = connect("hwc")
        self.addCleanup(self.connection.close)
        self.connection.execute(f"{SERIAL}; SET jit = off; SET hwc.enable = off")
        if not shutil.which("perf"):
            self.skipTest("no comparison with perf stat, which is not installed")

    @contextlib.contextmanager
    def perf_stat(self, event):
        """Gives a list that in the end has the server process's count on each kind of core."""
        pid = str(self.connection.info.backend_pid)
        command = ["perf", "stat", "-x,", "--no-scale", f"-e{event}:u", "-p", pid]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        counts = []
        with subprocess.Popen([*command, "sh", "-c", "echo; cat"], text=True, **pipes) as perf:
            if not perf.stdout.readline():
                self.skipTest("no comparison with perf stat, which may not watch the server")
            yield counts
            counts += map(int, re.findall(r"(?m)^(\d+),", perf.communicate()[1]))

    def total(self, counter, query):
        return value(self.connection, f"SELECT sum({counter})::float8 FROM hwc_perf(%s)", query)

    def test_page_faults(self):
        query = "SELECT length(repeat('x', 50000000 + i)) FROM t LIMIT 1"
        self.total("page_faults", query)
        with self.perf_stat("page-faults") as counts:
            ours = self.total("page_faults", query)
        self.assertLessEqual(ours, sum(counts))
        self.assertGreater(ours, 0.9 * sum(counts) - 500)

    def test_hardware_counters(self):
        query = "SELECT count(*) FROM (SELECT FROM t, generate_series(1, 5) ORDER BY k OFFSET 0) s"
        if self.total("instructions", query) is None:
            self.skipTest(
                "no comparison with perf stat's hardware counters, as there are none here"
            )

        # They run one after the other, so as not to compete for the counters.
        for counter in ("instructions", "branch_misses"):
            with self.subTest(counter):
                with self.perf_stat(counter.replace("_", "-")) as counts:
                    self.connection.execute(query)
                self.assertAlmostEqual(self.total(counter, query) / sum(counts), 1, delta=0.25)


if __name__ == "__main__":
    main()
