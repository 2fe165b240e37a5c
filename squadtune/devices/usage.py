"""How busy this machine is, under the names that MLflow gives its system metrics."""

import psutil
import torch


def machine_usage(device: torch.device) -> dict[str, float]:
    """The CPU's share is that since the call before."""
    usage = {
        "cpu_utilization_percentage": psutil.cpu_percent(),
        "system_memory_usage_megabytes": round(psutil.virtual_memory().used / 1e6),
    }
    if device.type == "cuda":
        free, total = torch.cuda.mem_get_info(device)
        usage["gpu_0_memory_usage_megabytes"] = round((total - free) / 1e6)
    return usage
