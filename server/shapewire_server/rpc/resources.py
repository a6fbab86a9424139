"""What all calls share, however they arrive."""

from __future__ import annotations

from shapewire_server.records.items.catalog import Catalog
from shapewire_server.records.steps.catalog import StepCatalog
from shapewire_server.runtime.pool import WorkerPool
from shapewire_server.runtime.scope import budget_for
from shapewire_server.settings import Settings


class Resources:
    def __init__(self, settings: Settings, worker_niceness: int = 0) -> None:
        self.settings = settings
        self.pool = WorkerPool(settings.workers, worker_niceness)
        self.budget = budget_for(settings.workers, settings.memory_bytes, settings.backlog)
        self.catalog = Catalog(settings)
        self.step_catalog = StepCatalog(settings)
