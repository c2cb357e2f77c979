"""What a save of a checkpoint costs, beside one write to the store."""

import statistics

from benchmark.alone import Findings
from benchmark.parts import Size, broker, load, samples
from benchmark.report import latency
from benchmark.systems import Tenure
from lab import Lab


def saves(lab: Lab, size: Size) -> Findings:
    tenure = Tenure(lab)
    others = f"{broker(lab, tenure.store).address}@{tenure.server.address}"
    samples(load(lab, "saves", tenure.broker, others, 1, size(3000)))
    for value_bytes in (16, 4096):
        times = samples(load(lab, "saves", tenure.broker, others, value_bytes, size(1000)))
        yield f"Write {value_bytes:,} bytes straight to ZooKeeper", latency(times["write"])
        for name, way in {"save": "the leader's broker", "elsewhere": "another broker"}.items():
            ratio = statistics.median(times[name]) / statistics.median(times["write"])
            yield f"Save as many as a checkpoint, through {way}", f"{latency(times[name])} ({ratio:.2f}× the write)"
