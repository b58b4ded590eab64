import argparse
import statistics

import uvloop

from interfaces import flows, intake, reading, scaling, starting, working

BENCHMARKS = {
    function.__name__: function
    for module in (flows, intake, reading, scaling, starting, working)
    for function in module.BENCHMARKS
}

parser = argparse.ArgumentParser(prog="scripts/bench interfaces")
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
parser.add_argument("--rounds", type=int, default=3, help="the median of these is given")
options = parser.parse_args()
if unknown := set(options.names) - set(BENCHMARKS):
    parser.error(f"there is no benchmark {min(unknown)}")
for name in options.names or BENCHMARKS:
    rounds = [uvloop.run(BENCHMARKS[name]()) for _ in range(options.rounds)]
    print(name)
    for figure in rounds[0]:
        print(f"  {figure:58} {statistics.median(r[figure] for r in rounds):12,.2f}", flush=True)
