"""A real Ray that stays on loopback. Import this before Ray itself."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

# Ray reads these as it is imported. With clusters off, it does not look for an outer address.
os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


@contextmanager
def local_ray(cpus, **options):
    import ray.data

    with tempfile.TemporaryDirectory() as home:
        # Even with reports off, Ray asks each cloud's metadata address unless it finds this file.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        nowhere = "http://127.0.0.1:1"
        variables = {"HOME": home, "no_proxy": "127.0.0.1,localhost"}
        variables |= {"http_proxy": nowhere, "https_proxy": nowhere}
        with mock.patch.dict(os.environ, variables):
            ray.init(
                "local",
                num_cpus=cpus,
                include_dashboard=False,
                logging_level="ERROR",
                _node_ip_address="127.0.0.1",
                _temp_dir=home,
                **options,
            )
        try:
            ray.data.DataContext.get_current().enable_progress_bars = False
            yield
        finally:
            ray.shutdown()
