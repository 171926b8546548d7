"""Records what the release does, as the fixtures that tests/release holds every later version to.

    git worktree add ../release ca77415
    python -m tests.release.making ../release

It makes only the fixtures that are missing. One that exists stays as it is for good, so add a case to cases.py for
anything new. The processor must not be a Zen 5, for which the release has other arithmetic.
"""

import argparse
import sys
from pathlib import Path

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("release", type=Path, help="a checkout of the release")
    release = parser.parse_args().release.resolve()
    sys.path.insert(0, str(release))

    import torch

    import trainkit
    from tests.release.making import cases, promises, runs

    if not Path(trainkit.__file__).is_relative_to(release):
        parser.error(f"{release} holds no trainkit")
    if all(map(torch.cpu.get_capabilities().get, ("sse4a", "avx512_vp2intersect"))):
        parser.error("this processor is a Zen 5; use another")
    torch.set_num_threads(1)
    for name, write_case in cases.CASES.items():
        if not (FIXTURES / "format1" / name / "expected.json").exists():
            runs.make(write_case, FIXTURES / "format1" / name)
    if not (FIXTURES / "interface_0.1.json").exists():
        promises.record(release, FIXTURES / "interface_0.1.json")


if __name__ == "__main__":
    main()
