"""Score several models of one run on its test features.

python -m experiments.side_by_side RUN_DIR TEST_DATA MODEL...
"""

import sys
from pathlib import Path

import wsod
from wsod.report.tables import score_table


def main(run: Path, data: Path, models: list[str]) -> None:
    truth, rows = wsod.read_dataset(data), []
    for name in models:
        output = run / ("test-detections.h5" if name == "model" else f"test-{name}-detections.h5")
        detections = wsod.detect(run / f"{name}.h5", run / "test-features.h5", output)
        rows.append((f"{name}.h5", wsod.evaluate(detections, truth).mean))
    print(score_table("model", rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
