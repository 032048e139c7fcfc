import os
import subprocess
import sys


def test_onnx_runtime_stores_no_device_id(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    script = "from wsod.runtime.quiet_onnx import os; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment | {"HOME": str(tmp_path)})
    assert printed.strip() == b"1" and not list(tmp_path.iterdir())
