"""`trainkit serve` under wrk, against plain FastAPI handlers around `load(...).predict`. Linux only.

    pip install fastapi
    TRAINKIT_DATA=path/to/data python benchmarks/serving.py trec adult

Each request is one row of the recipe's test split. The servers take turns, and each ratio is the median of the rounds'
own. A recipe is trained for one epoch, since the time of a prediction does not depend on the weights. Afterwards
trainkit's server alone gets many requests, then more callers than its queue holds, then a SIGTERM under load.
"""

import argparse
import asyncio
import json
import os
import re
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import trainkit

ROOT = Path(__file__).resolve().parent.parent
HANDLERS = ("def", "async def")  # FastAPI runs the first in a pool of threads, and the second in its event loop
FIGURES = {"rate": "requests a second", "cpu_rate": "requests a CPU second", "ms": "median milliseconds"}
PLAIN = """
import sys, fastapi, trainkit, uvicorn
app, model = fastapi.FastAPI(), trainkit.load(sys.argv[1])

@app.post("/predict")
{handler} predict(row: dict):
    return model.predict([row])[0]

uvicorn.run(app, port=int(sys.argv[-1]), log_level="error", access_log=False)
"""
LUA = """
local rows, turn, serial = {}, 0, nil
function init(arguments)
    for row in io.lines("ROWS") do rows[#rows + 1] = row end
    serial = tonumber(arguments[1])
end
function request()
    turn = turn + 1
    local row = rows[turn % #rows + 1]
    if serial then row = row:gsub('": "', '": "' .. serial + turn, 1) end
    return wrk.format("POST", "/predict", {["Content-Type"] = "application/json"}, row)
end
function done(summary, latency)
    local e = summary.errors
    print(string.format("RESULT %d %d %d %d", summary.requests, summary.duration, latency:percentile(50),
        e.connect + e.read + e.write + e.status + e.timeout))
end
"""


class Server:
    def __init__(self, process, port, script):
        self.process, self.port, self.script = process, port, script

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self):
        return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024

    def load(self, connections, seconds, serial=""):
        """With a `serial`, each row's first value begins with a number of its own, counted from there."""
        before = self.cpu_seconds()
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s", "-s", self.script]
        printed = subprocess.check_output([*command, f"http://127.0.0.1:{self.port}", "--", str(serial)], text=True)
        count, duration, median, failed = map(int, printed.partition("RESULT")[2].split())
        if failed or not count:
            sys.exit(f"some requests failed:\n{printed}")
        spent = self.cpu_seconds() - before
        return {"count": count, "rate": 1e6 * count / duration, "cpu_rate": count / spent, "ms": median / 1000}


@contextmanager
def started(arguments, script):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process = subprocess.Popen([sys.executable, *map(str, [*arguments, port])], stderr=subprocess.DEVNULL)
    try:
        while True:
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", port)):
                    break
            if process.poll() is not None:
                sys.exit(f"this server did not start: {arguments}")
            time.sleep(0.2)
        yield Server(process, port, script)
    finally:
        process.kill()
        process.wait()


def race(servers, row, rounds, seconds):
    for server in servers.values():  # a first call is slow
        asyncio.run(crowd(server, row, 32, 1))
    for connections, keys in {32: ("rate", "cpu_rate"), 1: ("ms", "cpu_rate")}.items():
        results = [{name: one.load(connections, seconds) for name, one in servers.items()} for _ in range(rounds)]
        for key in keys:
            print(f"  {FIGURES[key]}, {connections} at once")
            for name in servers:
                ratios = sorted(result["trainkit"][key] / result[name][key] for result in results)
                versus = f"trainkit {statistics.median(ratios):.2f}x ({ratios[0]:.2f} to {ratios[-1]:.2f})"
                value = statistics.median(result[name][key] for result in results)
                print(f"    {name:18}{value:9.2f}  {versus * (name != 'trainkit')}", flush=True)


def watch_memory(server, num_requests):
    """No two requests are alike, so that whatever remembers inputs would show."""
    sizes = {(count := 0): server.megabytes()}
    while count < num_requests:
        count += server.load(32, 2, serial=2 * count)["count"]
        sizes[count] = server.megabytes()
    first, last, most = sizes[0], sizes[count], max(sizes.values())
    print(f"  memory: {first:.1f} MB, then {last:.1f} after {count:,} requests, at most {most:.1f}", flush=True)


async def call_until(deadline, port, row, outcomes):
    """Counts each request's status, or `lost`. It reconnects when told to."""
    request, writer = b"POST /predict HTTP/1.1\r\nHost: here\r\nContent-Length: %d\r\n\r\n%b" % (len(row), row), None
    while time.monotonic() < deadline:
        try:
            if writer is None:
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
        except ConnectionError:
            outcomes["not connected"] += 1
            return
        try:
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        except (ConnectionError, asyncio.IncompleteReadError):
            outcomes["lost"] += 1
            break
        outcomes[head.split()[1].decode()] += 1
        if b"connection: close" in head:
            writer = writer.close()
    if writer:
        writer.close()


async def crowd(server, row, num_callers, seconds, stop_after=None):
    outcomes, deadline = Counter(), time.monotonic() + seconds
    if stop_after:
        asyncio.get_running_loop().call_later(stop_after, server.process.send_signal, signal.SIGTERM)
    await asyncio.gather(*(call_until(deadline, server.port, row, outcomes) for _ in range(num_callers)))
    return {"lost": 0, **outcomes}


def measure(recipe, folder, options):
    run, rows, script = folder / "run", folder / "rows.jsonl", folder / "post.lua"
    train = ["train", ROOT / "configs" / f"{recipe}.yaml", "trainer.epochs=1", f"trainer.out={run}"]
    subprocess.run([sys.executable, "-m", "trainkit", *train], check=True, capture_output=True)
    trained = trainkit.load(run / "best.pt")
    answers = ("prediction", trained.config["data"].get("label", "label"))
    tested = zip(range(2000), trained.predict_file(split="test"), strict=False)
    lines = [json.dumps({key: value for key, value in row.items() if key not in answers}) for _, row in tested]
    rows.write_text("\n".join(lines))
    script.write_text(LUA.replace("ROWS", str(rows)))
    commands = {"trainkit": ["-m", "trainkit", "serve", run, "--port"]}
    commands |= {f"FastAPI, {handler}": ["-c", PLAIN.format(handler=handler), run] for handler in HANDLERS}
    print(recipe)
    with ExitStack() as stack:
        servers = {name: stack.enter_context(started(command, script)) for name, command in commands.items()}
        ours, row = servers["trainkit"], lines[0].encode()
        race(servers, row, options.rounds, options.seconds)
        watch_memory(ours, options.requests)
        print(f"  900 callers, by status: {asyncio.run(crowd(ours, row, 900, 3))}")
        print(f"  SIGTERM under 200 callers: {asyncio.run(crowd(ours, row, 200, 60, stop_after=2))}", end="")
        print(f", exit status {ours.process.wait()}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipes", nargs="*", default=["trec", "adult"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=3, help="of each server in a round")
    parser.add_argument("--requests", type=int, default=100_000, help="over which memory is watched")
    parser.add_argument("--threads", type=int, default=1, help="torch's, in every server")
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(options.threads)
    os.environ.pop("TRAINKIT_API_KEY", None)
    for recipe in options.recipes:
        with tempfile.TemporaryDirectory() as folder:
            measure(recipe, Path(folder), options)


if __name__ == "__main__":
    main()
